import { createPacer } from "../pace.ts";
import type { ProcessIdentity, Usage } from "../types.ts";
import { readBytes, readStat, TICK_MS } from "./proc.ts";

export async function readUsage(
  processes: readonly ProcessIdentity[],
): Promise<Map<number, Usage>> {
  const pace = createPacer();
  const usages = new Map<number, Usage>();
  for (const { pid, birth } of processes) {
    const memory = readMemory(pid);
    // Read last, so that the birth vouches for the figures too.
    const stat = readStat(pid);
    if (stat?.process.birth === birth && !stat.zombie) {
      const [cpuMs, childCpuMs] = [stat.cpuTicks * TICK_MS, stat.childTicks * TICK_MS];
      usages.set(pid, { ...memory, cpuMs, childCpuMs, threadCount: stat.threadCount });
    }
    await pace();
  }
  return usages;
}

/** Only those who may trace a process can see its share of the pages that it shares. */
export function readMemory(pid: number): Omit<Usage, "cpuMs"> {
  const [resident, share] = readBytes(pid, "smaps_rollup", ["Rss", "Pss"]);
  const residentBytes = resident ?? readBytes(pid, "status", ["VmRSS"])[0] ?? 0;
  return { residentBytes, memoryBytes: share ?? residentBytes };
}
