import { summarize, summarizeSpared, type ProcessSummary, type SparedProcess } from "../events.ts";
import { leaseSchema, type AcpxProcessLease } from "../store/lease.ts";
import { earliestBirth } from "./evidence.ts";
import type { Observer } from "./observer.ts";
import { verifyLease } from "./verify.ts";

export type OwnedProcessTree = {
  leaseId: string;
  /** It is missing from `processes` once the wrapper has died. */
  rootPid: number;
  /** Children first. */
  processes: ProcessSummary[];
  spared: SparedProcess[];
  reason: string;
};

/** Null unless live processes are proven to be this lease's. */
export async function verifyOwnedTree(
  observer: Observer,
  given: AcpxProcessLease,
): Promise<OwnedProcessTree | null> {
  const lease = leaseSchema.safeParse(given).data;
  if (!lease) return null;
  const evidence = await observer.observe({ detailsSince: earliestBirth(lease) });
  if (evidence instanceof Error) return null;

  const { answer, members, spared, reason } = verifyLease(lease, evidence);
  if (answer !== "ours") return null;
  const { leaseId, rootPid } = lease;
  return {
    leaseId,
    rootPid,
    processes: members.map(summarize),
    spared: spared.map(summarizeSpared),
    reason,
  };
}
