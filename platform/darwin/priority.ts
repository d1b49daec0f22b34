import { writeNumber, type DarwinCalls } from "./calls.ts";
import { CONSTANTS, STRUCTS } from "./layout.ts";
import { nanosecondsPerTick } from "./machine.ts";

const WORK_NS = 10e6;
/** Loose, so that audio's deadlines come first. */
const WITHIN_NS = 20e6;

/**
 * On a busy machine, a shell starts its job and is gone before an ordinary thread gets a core. So
 * this thread asks to be scheduled in real time, which takes no privilege and is not inherited.
 * The kernel demotes a thread that abuses it. A refusal leaves things as they were.
 */
export function wakePromptly(calls: DarwinCalls): void {
  const { size, fields } = STRUCTS.timeConstraint;
  const [policy, tickNs] = [Buffer.alloc(size), nanosecondsPerTick(calls)];
  writeNumber(policy, fields.workTicks, Math.round(WORK_NS / tickNs));
  writeNumber(policy, fields.withinTicks, Math.round(WITHIN_NS / tickNs));
  writeNumber(policy, fields.isPreemptible, 1);
  const flavor = CONSTANTS.THREAD_TIME_CONSTRAINT_POLICY;
  const words = size / Int32Array.BYTES_PER_ELEMENT;
  calls.thread_policy_set(calls.mach_thread_self(), flavor, policy, words);
}
