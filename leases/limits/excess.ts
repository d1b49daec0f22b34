/** Whether a session has passed a limit, and in what words that is said. */
import { BRAKING_SHARE } from "../../platform/linux/cgroups/index.ts";
import { nameOf } from "../../platform/table.ts";
import type { Limits, LiveProcess } from "../../platform/types.ts";
import { describeMemory } from "../inspect.ts";
import { intentOf, type Intent } from "../store/ending.ts";
import { heaviestOf, total } from "./hog.ts";
import type { Reading } from "./reading.ts";

/** A session is brought down to this share of a limit, or it would be over again at once. */
const RELIEVED_SHARE = 0.9;

export type Excess = {
  limit: keyof Limits;
  /** How much has to go, in the unit of `weigh`. */
  amount: number;
  weigh: (process: LiveProcess) => number;
  /** Why the whole session is stopped, if it comes to that. */
  intent: Intent;
  /** Why one command is. */
  intentFor(command: LiveProcess[]): Intent;
};

export function hasLimit({ maxMemoryBytes, maxProcesses }: Limits): boolean {
  return maxMemoryBytes !== undefined || maxProcesses !== undefined;
}

/** Undefined if the session is within its limits. */
export function findExcess(reading: Reading, limits: Limits): Excess | undefined {
  return findTooMany(reading, limits) ?? findTooLarge(reading, limits);
}

/** The kernel counts threads, and lets no fork pass the limit. */
function findTooMany(reading: Reading, { maxProcesses = Infinity }: Limits): Excess | undefined {
  const { members, usages, hasRefusedFork } = reading;
  const countsThreads = hasRefusedFork && members.length <= maxProcesses;
  const weigh = ({ pid }: LiveProcess): number =>
    countsThreads ? (usages.get(pid)?.threadCount ?? 1) : 1;
  const count = total(members, weigh);
  const amount = count - maxProcesses * RELIEVED_SHARE;
  if (countsThreads ? amount <= 0 : count <= maxProcesses) return undefined;

  const unit = countsThreads ? "processes and threads" : "processes";
  const intentWith = (words: string): Intent => ({
    ...intentOf("stopped", `${words} ${count} ${unit}, and maxProcesses is ${maxProcesses}`),
    stoppedBy: "maxProcesses",
  });
  return {
    ...{ limit: "maxProcesses", amount, weigh, intent: intentWith("it had") },
    intentFor: (command) => intentWith(`it had ${total(command, weigh)} of its session's`),
  };
}

function findTooLarge(reading: Reading, { maxMemoryBytes = Infinity }: Limits): Excess | undefined {
  const { members, usages, memoryBytes, isInCgroup, newest } = reading;
  if (memoryBytes <= maxMemoryBytes * (isInCgroup ? BRAKING_SHARE : 1)) return undefined;

  // What no process maps, such as a file in /dev/shm, is taken to be the newest one's.
  const mapped = ({ pid }: LiveProcess): number => usages.get(pid)?.memoryBytes ?? 0;
  const unmapped = Math.max(0, memoryBytes - total(members, mapped));
  const weigh = (member: LiveProcess): number =>
    mapped(member) + (member === newest ? unmapped : 0);
  const largest = heaviestOf(members, weigh);
  const use = `${describeMemory(memoryBytes)}, and ${describeCap(maxMemoryBytes)}`;
  const named = `${nameOf(largest)} (pid ${largest.pid}), with ${describeMemory(weigh(largest))}`;
  return {
    ...{ limit: "maxMemoryBytes", amount: memoryBytes - maxMemoryBytes * RELIEVED_SHARE, weigh },
    intent: intentOf("memory", `it used ${use}; its largest process was ${named}`),
    intentFor: (command) =>
      intentOf(
        "memory",
        `it held ${describeMemory(total(command, weigh))} of its session's ${use}`,
      ),
  };
}

export function refusedByKernel({ maxMemoryBytes }: Limits): Intent {
  const cap = maxMemoryBytes === undefined ? "" : `, since ${describeCap(maxMemoryBytes)}`;
  return intentOf("memory", `the kernel would give it no more${cap}`);
}

function describeCap(bytes: number): string {
  return `maxMemoryBytes is ${bytes} (${describeMemory(bytes)})`;
}
