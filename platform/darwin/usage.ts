import { createPacer } from "../pace.ts";
import type { ProcessIdentity, Usage } from "../types.ts";
import { readNumber, type DarwinCalls } from "./calls.ts";
import { CONSTANTS, STRUCTS } from "./layout.ts";
import { nanosecondsPerTick } from "./machine.ts";
import { readProcesses } from "./process.ts";

export async function readUsages(
  calls: DarwinCalls,
  processes: readonly ProcessIdentity[],
): Promise<Map<number, Usage>> {
  const pace = createPacer();
  const tickNs = nanosecondsPerTick(calls);
  const usages = new Map<number, Usage>();
  for (const { pid } of processes) {
    // Another user's process shows no figures.
    usages.set(
      pid,
      readUsage(calls, pid, tickNs) ?? { residentBytes: 0, memoryBytes: 0, cpuMs: 0 },
    );
    await pace();
  }
  // Read last, so that the births vouch for the figures too.
  const running = readProcesses(calls);
  for (const { pid, birth } of processes) {
    if (running.get(pid)?.birth !== birth) usages.delete(pid);
  }
  return usages;
}

function readUsage(calls: DarwinCalls, pid: number, tickNs: number): Usage | undefined {
  const { size, fields } = STRUCTS.usage;
  const usage = Buffer.alloc(size);
  if (calls.proc_pid_rusage(pid, CONSTANTS.RUSAGE_INFO_V0, usage) !== 0) return undefined;
  const ticks = readNumber(usage, fields.userTicks) + readNumber(usage, fields.systemTicks);
  return {
    residentBytes: readNumber(usage, fields.resident),
    // Activity Monitor's "Memory": what the process has written, compressed or not.
    memoryBytes: readNumber(usage, fields.footprint),
    cpuMs: Math.round((ticks * tickNs) / 1e6),
  };
}
