import { setTimeout } from "node:timers/promises";
import { hasLeft, readCgroupUsage } from "../platform/linux/cgroups/index.ts";
import type { LiveProcess, Platform, Usage } from "../platform/types.ts";
import { Cleanup, type Target } from "./cleanup/cleanup.ts";
import { look } from "./cleanup/look.ts";
import { summarize, type ProcessSummary, type Subject } from "./events.ts";
import type { Observer } from "./proof/observer.ts";
import { hostIsAlive } from "./proof/verify.ts";
import type { AcpxProcessLease } from "./store/lease.ts";
import type { Activity } from "./store/notes.ts";
import type { StateDir } from "./store/state-dir.ts";

export type ProcessStatus = ProcessSummary &
  Partial<Usage> & {
    startedAt: number;
    /** Set if a clean-up would leave it. */
    sparedBecause?: string;
    /** The process's present use of the CPU, where 100 is one core. */
    cpuPercent?: number;
    /** The TCP ports that the process listens on, if there are any. Only Linux shows them. */
    ports?: number[];
  };

/**
 * Of the processes that a clean-up would stop. Linux counts a page that they share only once.
 * Where there is a cgroup, all that is in it is given with the agent's tree.
 */
export type TreeUsage = {
  memoryBytes: number;
  cpuMs: number;
  processCount: number;
  /** Where it has a cgroup. It includes file cache. */
  peakMemoryBytes?: number;
};

/** Usage is there for a verified tree, and activity for an agent whose host is alive. */
export type TreeStatus = Subject &
  Partial<TreeUsage & Activity> & {
    lease?: AcpxProcessLease;
    /** `live` and `orphan` are verified trees, with and without a host. */
    status: "live" | "orphan" | "gone" | "unknown";
    reason: string;
    processes: ProcessStatus[];
  };

type InspectOptions = {
  /** Every unfinished lease, which saves reading them again. */
  leases?: readonly AcpxProcessLease[];
  /** Adds each process's ports, and its use of the CPU over this long, unless that is 0. */
  watchMs?: number;
};

/** Each target's tree, from one listing. Writes nothing. */
export async function inspect(
  { state, observer }: { state: StateDir; observer: Observer<Platform> },
  targets: Target[],
  { leases, watchMs }: InspectOptions = {},
): Promise<TreeStatus[]> {
  if (targets.length === 0) return [];
  const { system } = observer;
  const cleanups = targets.map((target) => new Cleanup(target, system, state.emit));
  const evidence = await look(observer, cleanups, { leases });
  const processes = cleanups.flatMap(({ verdict }) => [
    ...verdict.members,
    ...verdict.spared.map(({ process }) => process),
  ]);
  const usages = await (watchMs === undefined
    ? system.usage(processes)
    : watch(system, processes, watchMs));
  const describe = (entry: LiveProcess, sparedBecause?: string): ProcessStatus => ({
    ...summarize(entry),
    startedAt: Math.round(system.timeOf(entry.birth)),
    ...usages.get(entry.pid),
    sparedBecause,
  });

  return cleanups.map(({ target: { subject, lease }, verdict: { answer, reason, ...found } }) => {
    const members = found.members.map((member) => describe(member));
    const spared = found.spared.map(({ process, reason }) => describe(process, reason));
    const tree = { ...subject, lease, processes: [...members, ...spared] };
    if (answer !== "ours") return { ...tree, status: answer, reason };

    const usage = {
      ...sumUsage(members.map((member) => ({ ...member, processCount: 1 }))),
      ...usageInCgroup(lease, members),
    };
    if (!lease || evidence instanceof Error || !hostIsAlive(lease, evidence)) {
      return { ...tree, ...usage, status: "orphan", reason: `its host is dead; ${reason}` };
    }
    const activity = state.notes.read(lease.leaseId, "activity");
    return { ...tree, ...usage, ...activity, status: "live", reason: "its host is alive" };
  });
}

async function watch(
  system: Platform,
  processes: LiveProcess[],
  watchMs: number,
): Promise<Map<number, Partial<ProcessStatus>>> {
  // `ps` may count CPU time in whole seconds.
  const watchesCpu = watchMs > 0 && processes.length > 0 && system.name !== "portable";
  const start = performance.now();
  const before = watchesCpu ? await system.usage(processes) : undefined;
  const portsByPid = await system.findPorts?.(processes.map(({ pid }) => pid));
  if (watchesCpu) await setTimeout(Math.max(0, start + watchMs - performance.now()));
  const elapsedMs = performance.now() - start;

  const statuses = new Map<number, Partial<ProcessStatus>>();
  for (const [pid, usage] of await system.usage(processes)) {
    const [earlier, ports] = [before?.get(pid), portsByPid?.get(pid)];
    const cpuPercent = earlier && Math.round((100 * (usage.cpuMs - earlier.cpuMs)) / elapsedMs);
    statuses.set(pid, { ...usage, ...(earlier && { cpuPercent }), ...(ports && { ports }) });
  }
  return statuses;
}

/** The kernel's figures, and those of the members that have left its count. */
function usageInCgroup(
  lease: AcpxProcessLease | undefined,
  members: ProcessStatus[],
): Partial<TreeUsage> | undefined {
  const cgroup = lease?.cgroup;
  const usage = cgroup === undefined ? undefined : readCgroupUsage(cgroup);
  if (!lease || cgroup === undefined || !usage) return undefined;
  const outside = members.filter(({ pid }) => pid !== lease.rootPid && hasLeft(cgroup, pid));
  const total = sumUsage([...outside, lease.role === "terminal" ? {} : usage]);
  return { ...total, processCount: members.length };
}

export function sumUsage(parts: Partial<TreeUsage>[]): TreeUsage {
  const total = (field: keyof TreeUsage): number =>
    parts.reduce((sum, part) => sum + (part[field] ?? 0), 0);
  const peakMemoryBytes = total("peakMemoryBytes");
  return {
    ...(peakMemoryBytes > 0 && { peakMemoryBytes }),
    memoryBytes: total("memoryBytes"),
    cpuMs: total("cpuMs"),
    processCount: total("processCount"),
  };
}

export function describeMemory(bytes: number): string {
  return `${Math.ceil(bytes / 2 ** 20)} MiB`;
}
