import type { Context } from "../context.ts";
import type { AcpxProcessLease } from "../state/lease.ts";
import { OrphanClaim } from "./lease-claim.ts";
import { Pursuit, type Claim, type TreeReport } from "./pursuit.ts";
import { expireUnverifiable } from "./retention.ts";
import { look, sweep } from "./sweep.ts";

export type ReapOptions = {
  /** Report what would be done, and neither signal nor write. */
  dryRun?: boolean;
};

export type CleanupReport = { trees: TreeReport[] };

/** Stops the trees of those leases whose host is dead, and of any further claims, all at once. */
export async function reap(
  context: Context,
  leases: AcpxProcessLease[],
  furtherClaims: Claim[],
  { dryRun = false }: ReapOptions = {},
): Promise<TreeReport[]> {
  const orphans = leases.map((lease) => new OrphanClaim(context, lease));
  const pursuits = [...orphans, ...furtherClaims].map((claim) => new Pursuit(context, claim));
  if (dryRun) {
    await look(context, pursuits);
    return pursuits.map((pursuit) => pursuit.forecast());
  }

  await sweep(context, pursuits);
  const reports = await Promise.all(pursuits.map((pursuit) => pursuit.conclude()));
  const unverifiable = orphans.filter((orphan) => orphan.isUnverifiable).map(({ lease }) => lease);
  await expireUnverifiable(context, unverifiable);
  return reports;
}
