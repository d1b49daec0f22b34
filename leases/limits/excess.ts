/** How a session that has passed a limit is stopped, and in what words. */
import type { Limits } from "../../platform/types.ts";
import { describeMemory, sumUsage, type ProcessStatus } from "../inspect.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import { intentOf, type Intent } from "../store/ending.ts";

const LONGEST_GRACE_MS = 1000;

export function hasLimit({ maxMemoryBytes, maxProcesses }: Limits): boolean {
  return maxMemoryBytes !== undefined || maxProcesses !== undefined;
}

export function stopForExcess(trees: LeasedTree[], intent: Intent, graceMs: number): void {
  const periods = { eofGraceMs: 0, graceMs: Math.min(graceMs, LONGEST_GRACE_MS) };
  for (const tree of trees) void tree.stop(intent, periods);
}

/** Undefined if these processes are within the limits. */
export function findExcess(processes: ProcessStatus[], limits: Limits): Intent | undefined {
  const { maxMemoryBytes = Infinity, maxProcesses = Infinity } = limits;
  if (processes.length > maxProcesses) {
    const reason = `it had ${processes.length} processes, and maxProcesses is ${maxProcesses}`;
    return { ...intentOf("stopped", reason), stoppedBy: "maxProcesses" };
  }
  const used = sumUsage(processes).memoryBytes;
  if (used <= maxMemoryBytes) return undefined;
  const { name, pid, memoryBytes } = processes.reduce((a, b) =>
    (a.memoryBytes ?? 0) >= (b.memoryBytes ?? 0) ? a : b,
  );
  const largest = `its largest process was ${name} (pid ${pid}), with ${describeMemory(memoryBytes ?? 0)}`;
  return intentOf(
    "memory",
    `it used ${describeMemory(used)}, and ${describeCap(maxMemoryBytes)}; ${largest}`,
  );
}

export function refusedByKernel({ maxMemoryBytes }: Limits): Intent {
  const cap = maxMemoryBytes === undefined ? "" : `, since ${describeCap(maxMemoryBytes)}`;
  return intentOf("memory", `the kernel would give it no more${cap}`);
}

function describeCap(bytes: number): string {
  return `maxMemoryBytes is ${bytes} (${describeMemory(bytes)})`;
}
