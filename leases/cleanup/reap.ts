import type { Observer } from "../proof/observer.ts";
import { inBatches } from "../store/files.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import type { StateDir } from "../store/state-dir.ts";
import { Cleanup, type Target, type TreeReport } from "./cleanup.ts";
import { expireUnverifiable } from "./expire.ts";
import { Ladder } from "./ladder.ts";
import { look } from "./look.ts";
import { OrphanTarget } from "./targets.ts";

export type ReapOptions = {
  /** Report what would be done, and neither signal nor write. */
  dryRun?: boolean;
};

/** What it takes to clean up trees that this process did not start. */
export type Scope = { state: StateDir; observer: Observer; settings: { graceMs: number } };

/** Stops the trees of those leases whose host is dead. */
export async function reap(
  scope: Scope & { settings: { retentionMs: number; eofGraceMs: number } },
  leases: AcpxProcessLease[],
  { dryRun }: ReapOptions = {},
): Promise<TreeReport[]> {
  const { retentionMs, eofGraceMs } = scope.settings;
  const orphans = leases.map((lease) => new OrphanTarget(scope.state, lease));
  const reports = await clear(scope, orphans, { dryRun, eofGraceMs });
  const unverifiable = orphans.filter((orphan) => orphan.isUnverifiable).map(({ lease }) => lease);
  if (!dryRun) await expireUnverifiable(scope.state, unverifiable, retentionMs);
  return reports;
}

/** Stops whatever the targets verify. `eofGraceMs` is for trees whose input has ended. */
export async function clear(
  { state, observer, settings: { graceMs } }: Scope,
  targets: Target[],
  { dryRun = false, eofGraceMs = 0 }: ReapOptions & { eofGraceMs?: number } = {},
): Promise<TreeReport[]> {
  if (targets.length === 0) return [];
  const cleanups = targets.map((target) => new Cleanup(target, observer.system, state.emit));
  if (dryRun) {
    await look(observer, cleanups);
    return cleanups.map((cleanup) => cleanup.dryRunReport());
  }
  // The trees share one wait, so it is as long as any of them needs.
  const longestMs = targets.reduce(
    (ms, { lease }) => Math.max(ms, lease?.periods?.graceMs ?? 0),
    graceMs,
  );
  await new Ladder(observer, { eofGraceMs, graceMs: longestMs }).run(cleanups);
  return inBatches(cleanups, (cleanup) => cleanup.finish());
}
