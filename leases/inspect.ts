import { readCgroupUsage } from "../platform/linux/cgroups/index.ts";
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
  };

/**
 * Of the processes that a clean-up would stop. Linux counts a page that they share only once.
 * Where there is a cgroup, memory and CPU are of all that is in it, and are given with the agent's tree.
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

/** Each target's tree, from one listing. Writes nothing. `leases` saves reading them all again. */
export async function inspect(
  { state, observer }: { state: StateDir; observer: Observer<Platform> },
  targets: Target[],
  leases?: readonly AcpxProcessLease[],
): Promise<TreeStatus[]> {
  if (targets.length === 0) return [];
  const { system } = observer;
  const cleanups = targets.map((target) => new Cleanup(target, system, state.emit));
  const evidence = await look(observer, cleanups, { leases });
  const usages = await system.usage(
    cleanups.flatMap(({ verdict }) => [
      ...verdict.members,
      ...verdict.spared.map((s) => s.process),
    ]),
  );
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
      ...usageInCgroup(lease),
    };
    if (!lease || evidence instanceof Error || !hostIsAlive(lease, evidence)) {
      return { ...tree, ...usage, status: "orphan", reason: `its host is dead; ${reason}` };
    }
    const activity = state.notes.read(lease.leaseId, "activity");
    return { ...tree, ...usage, ...activity, status: "live", reason: "its host is alive" };
  });
}

function usageInCgroup(lease: AcpxProcessLease | undefined): Partial<TreeUsage> | undefined {
  const usage = lease?.cgroup === undefined ? undefined : readCgroupUsage(lease.cgroup);
  return usage && lease?.role === "terminal" ? { memoryBytes: 0, cpuMs: 0 } : usage;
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
