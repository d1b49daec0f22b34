import * as z from "zod";
import { findUnleased } from "../controller/stored.ts";
import {
  clear,
  combineReports,
  findLeasedProcesses,
  intentOf,
  isFinished,
  observeState,
  parseInput,
  readDryRun,
  stopLeases,
  stopProcesses,
  stopSpared,
} from "../leases/internal.ts";
import type { AcpxProcessLease, CleanupReport, Intent, LeasedProcess } from "../leases/internal.ts";
import type { ReapOptions, TreeReport } from "../leases/internal.ts";
import { isIn, LookupError, Names, type Match } from "./lookup.ts";
import { assertOwnState, openAll, type OutsideOptions, type Scope } from "./outside.ts";
import { assertSeesPorts, pid, port } from "./ports.ts";

const MAX_NAME_CHARS = 200;

const stopOptions = z.object({
  /** Whole ids. One that is finished or unknown gets no report. */
  leaseIds: z.array(z.string()).default([]),
  /** Names, as `inspectState` takes them. If one is unknown or ambiguous, nothing is stopped. */
  targets: z.array(z.string()).default([]),
  /** Single processes, each with its descendants. If one is no session's, nothing is stopped. */
  pids: z.array(pid).default([]),
  /** The same for the processes that listen on these ports. */
  ports: z.array(port).default([]),
  /** Stops what the named sessions have spared, and not the sessions. With no name, what any has. */
  spared: z.boolean().default(false),
  reason: z.string().optional(),
  /** Who is asking. The host's turn fails with this name. */
  stoppedBy: z.string().optional(),
});

export type StopOptions = ReapOptions & z.input<typeof stopOptions>;

type Query = z.output<typeof stopOptions>;
type Directory = Scope & { leases: AcpxProcessLease[] };

/** Ends trees or single processes, even a live host's, on the usual proof. Their sessions stay resumable. */
export async function stopState(options: OutsideOptions & StopOptions): Promise<CleanupReport> {
  const query = parseInput(stopOptions, options, "options");
  const dryRun = readDryRun(options);
  if (!dryRun) assertOwnState(options);
  const scopes = await openAll(options, ["dryRun", ...Object.keys(stopOptions.shape)]);
  const directories = await Promise.all(scopes.map(withLeases));
  const match = await findTargets(directories, query);
  const named = await findProcesses(directories, query);
  const intent = intentOf("stopped", query.reason);
  if (query.stoppedBy) intent.stoppedBy = query.stoppedBy.slice(0, MAX_NAME_CHARS);

  const isForAll = [query.targets, query.leaseIds, named].every(({ length }) => length === 0);
  const reports = directories.flatMap((directory) => {
    const leases = directory.leases.filter((lease) => isIn(match, lease));
    const processes = named.filter(({ lease }) => directory.leases.includes(lease));
    if (!query.spared) {
      return [
        ...stopNamed(directory, leases, processes, intent, { dryRun }),
        stopUnleased(directory, match, { dryRun }),
      ];
    }
    return [
      stopSpared(sparingHosts(directory), isForAll ? directory.leases : leases, { dryRun }),
      ...stopNamed(directory, [], processes, intent, { dryRun }),
    ];
  });
  return combineReports((await Promise.all(reports)).flat());
}

async function withLeases(scope: Scope): Promise<Directory> {
  return { ...scope, leases: await scope.state.leases.all() };
}

async function findTargets(directories: Directory[], query: Query): Promise<Match> {
  const names = new Names(
    directories.map(({ state }) => state),
    directories.flatMap(({ leases }) => leases),
  );
  const matches = await Promise.all(query.targets.map((name) => names.findOne(name)));
  return {
    keys: matches.flatMap(({ keys }) => keys),
    leaseIds: [...query.leaseIds, ...matches.flatMap(({ leaseIds }) => leaseIds)],
  };
}

async function findProcesses(
  directories: Directory[],
  { pids, ports }: Query,
): Promise<LeasedProcess[]> {
  if (pids.length + ports.length === 0) return [];
  if (ports.length > 0) assertSeesPorts(directories);
  const found = directories.map((directory) => findLeasedProcesses(directory, directory.leases));
  const all = (await Promise.all(found)).flat();
  const portsByPid = await directories[0]?.observer.system.findPorts?.(
    ports.length > 0 ? all.map(({ process }) => process.pid) : [],
  );

  const withPid = (wanted: number): LeasedProcess => {
    // What one lease has spared can be another's member, and the nearer proof counts.
    const having = all.filter(({ process }) => process.pid === wanted);
    const owned = having.find(({ kind }) => kind !== "spared") ?? having[0];
    if (owned) return owned;
    throw new LookupError(
      `No session is proven to have a process with the pid ${wanted}, so nothing was sent to it.`,
    );
  };
  const withPort = (wanted: number): LeasedProcess[] => {
    const holders = [...(portsByPid ?? [])].filter(([, held]) => held.includes(wanted));
    const owned = holders.map(([holder]) => withPid(holder));
    if (new Set(owned.map(({ lease }) => lease)).size === 1) return owned;
    if (owned.length === 0) {
      throw new LookupError(
        `No process of a session listens on port ${wanted}, so nothing was stopped.`,
      );
    }
    throw new LookupError(
      `Port ${wanted} is ambiguous: several sessions listen on it. Give one of these pids:`,
      owned.map(({ lease, process }) => ({ ...lease, note: `pid ${process.pid}` })),
    );
  };
  return [...pids.map(withPid), ...ports.flatMap(withPort)];
}

/** An agent's own pid means its tree, and those of its terminals. */
function stopNamed(
  directory: Directory,
  named: AcpxProcessLease[],
  processes: LeasedProcess[],
  intent: Intent,
  options: ReapOptions,
): Promise<TreeReport[]>[] {
  const running = directory.leases.filter((lease) => !isFinished(lease));
  const agentOf = (lease: AcpxProcessLease): AcpxProcessLease =>
    (lease.role && running.find((each) => !each.role && isSameSession(each, lease))) ?? lease;
  const byPid = processes.filter(({ kind }) => kind === "tree").map(({ lease }) => lease);
  const leases = running.filter(
    (lease) => named.includes(lease) || byPid.includes(lease) || byPid.includes(agentOf(lease)),
  );
  const parts = processes.filter(({ lease, kind }) => kind === "spared" || !leases.includes(lease));
  return [
    stopLeases(directory, leases, intent, options),
    stopProcesses(directory, parts, intent, { ...options, noteOn: agentOf }),
  ];
}

/** A session with no lease may have an agent that plain ACPX started. */
async function stopUnleased(
  scope: Scope,
  { keys }: Match,
  options: ReapOptions,
): Promise<TreeReport[]> {
  const targets = await Promise.all([...new Set(keys)].map((key) => findUnleased(scope, key, key)));
  return clear(scope, targets.flat(), options);
}

function isSameSession(a: AcpxProcessLease, b: AcpxProcessLease): boolean {
  return a.sessionKey === b.sessionKey && a.controllerId === b.controllerId;
}

/** A Gateway that an agent has restarted is a spared daemon, and must stay even while it has no session. */
function sparingHosts({ leases, ...scope }: Directory): Scope {
  const { state, observer } = scope;
  const readLeases = async (): Promise<AcpxProcessLease[]> => [
    ...leases.filter(isFinished),
    ...(await state.leases.unfinished()),
  ];
  return {
    ...scope,
    observer: observeState(observer.system, state, observer.gatewayInstanceId, readLeases),
  };
}
