/** For working on a state directory from outside, with or without a host running on it. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import {
  addSessionStores,
  findUnleased,
  listRows,
  listRowsOf,
  OPTION_NAMES,
  prune,
  readSettings,
  withHostSettings,
  type AcpSessionRow,
  type LifecycleOptions,
  type PruneReport,
  type SessionState,
  type Settings,
} from "../controller/stored.ts";
import {
  clear,
  combineReports,
  inspect,
  intentOf,
  isFinished,
  LeaseTarget,
  observeState,
  openStateDir,
  parseInput,
  peekInstanceId,
  readDryRun,
  reap,
  stopLeases,
  warnOfUnknownOptions,
  type CleanupReport,
  type Observer,
  type ReapOptions,
  type TreeStatus,
} from "../leases/internal.ts";
import { loadPlatform } from "../platform/index.ts";
import type { Platform } from "../platform/types.ts";
import { lookUp } from "./lookup.ts";

const MAX_NAME_CHARS = 200;

const inspectOptions = z.object({
  /** With more session records than this, only the sessions that have a tree are read. */
  maxRecords: z.int().min(0).optional(),
});

const stopOptions = z.object({
  /** Whole ids. One that is finished or unknown gets no report. */
  leaseIds: z.array(z.string()).default([]),
  /** Session keys, or unique starts of lease ids. If one is neither, nothing is stopped. */
  targets: z.array(z.string()).default([]),
  reason: z.string().optional(),
  /** Who is asking. The host's turn fails with this name. */
  stoppedBy: z.string().optional(),
});

export type InspectOptions = z.input<typeof inspectOptions>;
export type StopOptions = ReapOptions & z.input<typeof stopOptions>;

export type StateSnapshot = {
  sessions: AcpSessionRow[];
  trees: TreeStatus[];
  /** How many records `maxRecords` left unread, if it did. */
  unlisted?: number;
};

/** The sessions, and the tree of each unfinished lease. Writes nothing. */
export async function inspectState(
  options: LifecycleOptions & InspectOptions,
): Promise<StateSnapshot> {
  const { maxRecords } = parseInput(inspectOptions, options, "options");
  const scope = await openFromOutside(options, Object.keys(inspectOptions.shape));
  const { state } = scope;
  const leases = await state.leases.unfinished();
  const leased = leases.map((lease) => new LeaseTarget(state, lease));
  const trees = await inspect(scope, leased, leases);
  const count = maxRecords === undefined ? 0 : state.records.listIds().length;
  if (count <= (maxRecords ?? 0)) return { sessions: await listRows(scope, trees), trees };
  const sessions = listRowsOf(state, trees);
  return { sessions, trees, unlisted: count - sessions.length };
}

/** A start-up reap without a controller. It expires no finished lease. */
export async function reapState(options: LifecycleOptions & ReapOptions): Promise<CleanupReport> {
  if (!readDryRun(options)) assertOwnState(options);
  const scope = await openFromOutside(options, ["dryRun"]);
  return combineReports(await reap(scope, await scope.state.leases.unfinished(), options));
}

/** Ends these leases' trees, even a live host's, on the usual proof. Their sessions stay resumable. */
export async function stopState(options: LifecycleOptions & StopOptions): Promise<CleanupReport> {
  const { leaseIds, targets, reason, stoppedBy } = parseInput(stopOptions, options, "options");
  if (!readDryRun(options)) assertOwnState(options);
  const scope = await openFromOutside(options, ["dryRun", ...Object.keys(stopOptions.shape)]);
  const all = await scope.state.leases.all();
  const named = new Set(targets.flatMap((name) => lookUp(scope.state, all, name)));
  const leases = all.filter(
    (lease) => !isFinished(lease) && (named.has(lease) || leaseIds.includes(lease.leaseId)),
  );
  const intent = intentOf("stopped", reason);
  if (stoppedBy) intent.stoppedBy = stoppedBy.slice(0, MAX_NAME_CHARS);
  // A session with no lease may have an agent that plain ACPX started.
  const unleased = (await Promise.all(targets.map((key) => findUnleased(scope, key, key)))).flat();
  const reports = [
    stopLeases(scope, leases, intent, options),
    clear(scope, unleased, { dryRun: options.dryRun }),
  ];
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

/** An option that is not given is the one that the directory's last host had. */
export async function openFromOutside(
  options: LifecycleOptions,
  ownOptions: string[] = [],
): Promise<{ state: SessionState; observer: Observer<Platform>; settings: Settings }> {
  const settings = readSettings(withHostSettings(options));
  const state = addSessionStores(
    openStateDir(settings.stateDir, settings.onEvent),
    settings.olderStateDirs,
  );
  warnOfUnknownOptions(options, [...OPTION_NAMES, ...ownOptions], state.emit);
  const gatewayInstanceId = await peekInstanceId(state);
  return {
    state,
    settings,
    observer: observeState(await loadPlatform(), state, gatewayInstanceId),
  };
}

/** Our files are private, so a host could not read those that root wrote for it. */
export function assertOwnState(options: LifecycleOptions): void {
  if (process.geteuid?.() !== 0) return;
  const { stateDir } = readSettings(options);
  const owner = [join(stateDir, "instance.json"), stateDir]
    .map((path) => statSync(path, { throwIfNoEntry: false })?.uid)
    .find((uid) => uid !== undefined);
  if (!owner) return;
  throw new Error(
    `${stateDir} belongs to user ${owner}, who could not read what root writes there. ` +
      `Nothing was changed. Run this as that user, for example with: sudo -u '#${owner}'`,
  );
}
