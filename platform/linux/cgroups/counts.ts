/** What the kernel has counted in a cgroup. */
import { watch } from "node:fs";
import { join } from "node:path";
import { cgroupOf, homeOf, lineOf, read, readCounts } from "./files.ts";

export type CgroupUsage = {
  /** Without the caches that the kernel would drop to make room. */
  memoryBytes: number;
  cpuMs: number;
  /** With those caches. Linux has it from 5.19. */
  peakMemoryBytes?: number;
};

export type CgroupEvents = {
  /** How often it was at its own limit, and nothing could be dropped. */
  timesOutOfMemory: number;
  /** For lack of memory in it, or anywhere above it. */
  kills: number;
  refusedForks: number;
};

export function readCgroupUsage(cgroup: string): CgroupUsage | undefined {
  const [current, peak] = [read(cgroup, "memory.current"), read(cgroup, "memory.peak")];
  if (current === undefined) return undefined;
  const stat = readCounts(cgroup, "memory.stat");
  const cached = (stat.active_file ?? 0) + (stat.inactive_file ?? 0) + (stat.slab_reclaimable ?? 0);
  return {
    memoryBytes: Math.max(0, Number(current) - cached),
    cpuMs: Math.round((readCounts(cgroup, "cpu.stat").usage_usec ?? 0) / 1000),
    ...(peak !== undefined && { peakMemoryBytes: Number(peak) }),
  };
}

/** Undefined if the cgroup limits nothing any more. */
export function readEvents(cgroup: string): CgroupEvents | undefined {
  const { oom, oom_kill: kills = 0 } = readCounts(cgroup, "memory.events");
  if (oom === undefined) return undefined;
  const { max: refusedForks = 0 } = readCounts(cgroup, "pids.events");
  return { timesOutOfMemory: oom, kills, refusedForks };
}

/** A process can move itself out, as a snap or Chrome does. One that is gone has not. */
export function hasLeft(cgroup: string, pid: number): boolean {
  return !lineOf(cgroupOf(pid) ?? cgroup).includes(cgroup);
}

/** Returns the means to stop. It may never call back, since a user has only so many watches. */
export function watchEvents(cgroup: string, onChange: () => void): () => void {
  const watchers = ["memory.events", "pids.events"].flatMap((file) => {
    try {
      return watch(join(cgroup, file), { persistent: false }, onChange).on("error", onChange);
    } catch {
      return [];
    }
  });
  return () => watchers.forEach((watcher) => watcher.close());
}

/** How many processes the kernel has killed for lack of memory, in this process's cgroup. */
export function countOwnKills(): number {
  for (const cgroup of lineOf(homeOf(process.pid) ?? "")) {
    const kills = readCounts(cgroup, "memory.events").oom_kill;
    if (kills !== undefined) return kills;
  }
  return 0;
}
