import type { Observer } from "../proof/observer.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import type { StateDir } from "../store/state-dir.ts";
import { Cleanup, type Target, type TreeReport } from "./cleanup.ts";
import { expireUnverifiable } from "./expire.ts";
import {
  inBatches,
  letThemEnd,
  look,
  markClosing,
  pollWhile,
  sweep,
  TEARDOWN_MARGIN_MS,
} from "./sweep.ts";
import { OrphanTarget } from "./targets.ts";

export type ReapOptions = {
  /** Report what would be done, and neither signal nor write. */
  dryRun?: boolean;
};

type ClearOptions = ReapOptions & {
  /** How the trees are stopped. By default, through their wrappers where they have any. */
  stop?: typeof askThenSweep;
  /** How long they may take to end by themselves, where their input has ended. */
  eofGraceMs?: number;
};

/** What it takes to clean up trees that this process did not start. */
export type Scope = { state: StateDir; observer: Observer; settings: { graceMs: number } };

/** Stops the trees of those leases whose host is dead. */
export async function reap(
  scope: Scope & { settings: { retentionMs: number; eofGraceMs: number } },
  leases: AcpxProcessLease[],
  options?: ClearOptions,
): Promise<TreeReport[]> {
  const orphans = leases.map((lease) => new OrphanTarget(scope.state, lease));
  const reports = await clear(scope, orphans, {
    ...options,
    eofGraceMs: scope.settings.eofGraceMs,
  });
  const unverifiable = orphans.filter((orphan) => orphan.isUnverifiable).map(({ lease }) => lease);
  if (!options?.dryRun) {
    await expireUnverifiable(scope.state, unverifiable, scope.settings.retentionMs);
  }
  return reports;
}

/** Stops whatever the targets verify. */
export async function clear(
  { state, observer, settings }: Scope,
  targets: Target[],
  { dryRun = false, stop = askThenSweep, eofGraceMs = 0 }: ClearOptions = {},
): Promise<TreeReport[]> {
  if (targets.length === 0) return [];
  const cleanups = targets.map((target) => new Cleanup(target, observer.system, state.emit));
  if (dryRun) {
    await look(observer, cleanups);
    return cleanups.map((cleanup) => cleanup.dryRunReport());
  }
  await stop(observer, cleanups, settings.graceMs, eofGraceMs);
  return inBatches(cleanups, (cleanup) => cleanup.finish());
}

/** The trees that have no wrapper do not wait for those that have. */
async function askThenSweep(
  observer: Observer,
  cleanups: Cleanup[],
  graceMs: number,
  eofGraceMs: number,
): Promise<void> {
  const pending = await letThemEnd(observer, cleanups, () => eofGraceMs);
  const { wrapped = [], bare = [] } = Object.groupBy(pending, ({ root }) =>
    root ? "wrapped" : "bare",
  );
  await Promise.all([askWrappers(observer, wrapped, graceMs), sweep(observer, bare, graceMs)]);
}

/** A wrapper passes SIGTERM on to its whole tree, so it alone is asked, and given time. */
async function askWrappers(
  observer: Observer,
  cleanups: Cleanup[],
  graceMs: number,
): Promise<void> {
  await markClosing(cleanups);
  for (const cleanup of cleanups) {
    cleanup.target.claimSigterm?.();
    if (cleanup.root) await cleanup.signal("SIGTERM", cleanup.verdict.reason, [cleanup.root]);
  }
  const running = (): Cleanup[] => cleanups.filter(({ root }) => root);
  await pollWhile(
    () => running().length > 0,
    graceMs + TEARDOWN_MARGIN_MS,
    () => look(observer, running()),
  );
  await sweep(observer, cleanups, graceMs);
}
