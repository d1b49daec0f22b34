import * as z from "zod";
import { listRows, listRowsOf, type AcpSessionRow } from "../controller/stored.ts";
import {
  delay,
  endOf,
  inspect,
  isFinished,
  LeaseTarget,
  parseInput,
  SparedTarget,
  sumUsage,
} from "../leases/internal.ts";
import type { ProcessStatus, TreeStatus, TreeUsage } from "../leases/internal.ts";
import { isIn, Names } from "./lookup.ts";
import { openAll, type OutsideOptions, type Scope } from "./outside.ts";
import { assertSeesPorts, pid, port } from "./ports.ts";

const inspectOptions = z.object({
  /** Only the sessions with this key or label, or a part of either, or the lease whose id starts with it. */
  target: z.string().optional(),
  /** Only the tree that has this process, or one that listens on this port. */
  pid: pid.optional(),
  port: port.optional(),
  /** For how long each process's use of the CPU is watched. 0 leaves `cpuPercent` out. Default 250. */
  cpuWatchMs: delay.default(250),
  /** With more session records than this, only the sessions that have a tree are read. */
  maxRecords: z.int().min(0).optional(),
});

export type InspectOptions = z.input<typeof inspectOptions>;

/** What a finished lease has left running on purpose. */
export type SparedStatus = TreeUsage & {
  leaseId: string;
  sessionKey: string;
  /** When the lease ended. */
  sparedAt: number;
  processes: ProcessStatus[];
};

export type StateSnapshot = {
  sessions: AcpSessionRow[];
  trees: TreeStatus[];
  spared: SparedStatus[];
  /** How many records `maxRecords` left unread, if it did. */
  unlisted?: number;
};

/** The sessions, the tree of each unfinished lease, and what was spared. Writes nothing. */
export async function inspectState(
  options: OutsideOptions & InspectOptions,
): Promise<StateSnapshot> {
  const query = parseInput(inspectOptions, options, "options");
  const scopes = await openAll(options, Object.keys(inspectOptions.shape));
  if (query.port !== undefined) assertSeesPorts(scopes);
  const isAboutProcess = (query.pid ?? query.port) !== undefined;
  const maxRecords = isAboutProcess ? undefined : query.maxRecords;
  const parts = await Promise.all(
    scopes.map((scope) => inspectOne(scope, query.cpuWatchMs, maxRecords)),
  );
  const unlisted = parts.reduce((sum, part) => sum + (part.unlisted ?? 0), 0);
  const all = {
    sessions: parts.flatMap(({ sessions }) => sessions),
    trees: parts.flatMap(({ trees }) => trees),
    spared: parts.flatMap(({ spared }) => spared),
    ...(parts.some((part) => part.unlisted !== undefined) && { unlisted }),
  };
  const named = query.target === undefined ? all : await withName(all, scopes, query.target);
  if (!isAboutProcess) return named;
  return select(named, ({ processes = [] }) => processes.some((each) => isAskedFor(each, query)));
}

export function isAskedFor(entry: ProcessStatus, { pid, port }: InspectOptions): boolean {
  return (pid ?? entry.pid) === entry.pid && (port === undefined || !!entry.ports?.includes(port));
}

async function inspectOne(
  scope: Scope,
  watchMs: number,
  maxRecords?: number,
): Promise<StateSnapshot> {
  const { state } = scope;
  const leases = await state.leases.unfinished();
  const sparing = state.notes
    .leasesWith("spared")
    .flatMap((leaseId) => state.leases.find(leaseId) ?? [])
    .filter(isFinished)
    .sort((a, b) => endOf(a) - endOf(b));
  const targets = [
    ...leases.map((lease) => new LeaseTarget(state, lease)),
    ...sparing.map((lease) => new SparedTarget(state, lease)),
  ];
  const trees = await inspect(scope, targets, { leases, watchMs });
  const leftovers = trees.splice(leases.length);
  const spared = sparing.flatMap((lease, index) => {
    const processes = leftovers[index]?.processes.filter(({ pid }) => pid !== process.pid) ?? [];
    if (processes.length === 0) return [];
    const { leaseId, sessionKey } = lease;
    const usage = { ...sumUsage(processes), processCount: processes.length };
    return { leaseId, sessionKey, sparedAt: endOf(lease), ...usage, processes };
  });

  const count = maxRecords === undefined ? 0 : state.records.listIds().length;
  if (count <= (maxRecords ?? 0)) return { sessions: await listRows(scope, trees), trees, spared };
  const sessions = listRowsOf(state, trees);
  return { sessions, trees, spared, unlisted: count - sessions.length };
}

async function withName(
  snapshot: StateSnapshot,
  scopes: Scope[],
  name: string,
): Promise<StateSnapshot> {
  const states = scopes.map(({ state }) => state);
  const leases = (await Promise.all(states.map((state) => state.leases.all()))).flat();
  const match = await new Names(states, leases).find(name);
  return select(snapshot, (each) => isIn(match, each));
}

/** A session stays if it passes the test, or one of its trees does. */
function select(
  { sessions, trees, spared }: StateSnapshot,
  test: (each: { sessionKey?: string; leaseId?: string; processes?: ProcessStatus[] }) => boolean,
): StateSnapshot {
  const kept = { trees: trees.filter(test), spared: spared.filter(test) };
  const keys = new Set([...kept.trees, ...kept.spared].map(({ sessionKey }) => sessionKey));
  return { sessions: sessions.filter((row) => keys.has(row.key) || test(row)), ...kept };
}
