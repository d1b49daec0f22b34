/** Clearing up after hosts that have gone. */
import { prune, type LifecycleOptions, type PruneReport } from "../controller/stored.ts";
import { combineReports, readDryRun, reap } from "../leases/internal.ts";
import type { CleanupReport, ReapOptions } from "../leases/internal.ts";
import { assertOwnState, openAll, openFromOutside, type OutsideOptions } from "./outside.ts";

/** A start-up reap without a controller. It expires no finished lease. */
export async function reapState(options: OutsideOptions & ReapOptions): Promise<CleanupReport> {
  if (!readDryRun(options)) assertOwnState(options);
  const reports = (await openAll(options, ["dryRun"])).map(async (scope) =>
    reap(scope, await scope.state.leases.unfinished(), options),
  );
  return combineReports((await Promise.all(reports)).flat());
}

/** Removes the sessions that were closed before a time, with their owners and archives. */
export async function pruneState(
  options: LifecycleOptions & ReapOptions & { closedBefore: number },
  /** Whether the host still counts on a session that is closed. */
  isInUse?: (sessionKey: string) => boolean,
): Promise<PruneReport> {
  const [dryRun, { closedBefore }] = [readDryRun(options), options];
  if (!dryRun) assertOwnState(options);
  const { state } = await openFromOutside(options, ["dryRun", "closedBefore"]);
  return prune(state, { closedBefore, dryRun, isInUse });
}
