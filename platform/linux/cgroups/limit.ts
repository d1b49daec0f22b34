import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Limits } from "../../types.ts";
import { write } from "./files.ts";

/**
 * Above this share of its memory limit, the kernel slows a cgroup's allocations down and says so. That
 * leaves time to choose what to stop, where the kernel would kill the largest process at the limit.
 */
export const BRAKING_SHARE = 0.95;
/** A wrapper's own threads are in the cgroup while it starts a command, and Node has a dozen. */
const FEWEST_TASKS = 32;

/** Not synchronous, since the kernel frees memory down to a lower limit before it answers. */
export async function limitCgroup(cgroup: string, limits: Limits): Promise<void> {
  const { maxMemoryBytes, maxProcesses } = limits;
  const set = (file: string, value: number | "max" = "max"): Promise<void> =>
    writeFile(join(cgroup, file), String(value), { flag: "r+" });

  await set("pids.max", maxProcesses && Math.max(maxProcesses, FEWEST_TASKS));
  // A kernel that does not count swap has no such file.
  if (existsSync(join(cgroup, "memory.swap.max"))) {
    await set("memory.swap.max", maxMemoryBytes === undefined ? "max" : 0);
  }
  await set("memory.high", maxMemoryBytes && Math.floor(maxMemoryBytes * BRAKING_SHARE));
  await set("memory.max", maxMemoryBytes);
}

/** Lasts until the limits are set again. A fork bomb would take each place that a kill frees. */
export function refuseForks(cgroup: string): void {
  write(cgroup, "pids.max", 0);
}
