import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Limits } from "../../types.ts";

/** Not synchronous, since the kernel frees memory down to a lower limit before it answers. */
export async function limitCgroup(cgroup: string, limits: Limits): Promise<void> {
  const { maxMemoryBytes, maxProcesses } = limits;
  const set = (file: string, value: number | "max" = "max"): Promise<void> =>
    writeFile(join(cgroup, file), String(value), { flag: "r+" });

  await set("pids.max", maxProcesses);
  // A kernel that does not count swap has no such file.
  if (existsSync(join(cgroup, "memory.swap.max"))) {
    await set("memory.swap.max", maxMemoryBytes === undefined ? "max" : 0);
  }
  await set("memory.max", maxMemoryBytes);
}
