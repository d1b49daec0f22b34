import { errorMessage } from "./errors.ts";
import { sendSignal, signalAtOwnDeath, type Target } from "./signal.ts";
import type { ProcessSystem } from "./types.ts";

/**
 * Signals targets, which come children first, so that none sees its child end before it has its own
 * signal: a shell would go on to its next command. Gives each one's outcome, or its error's message.
 *
 * The tree is stopped meanwhile, if the kernel can be left to continue it should the sender die.
 * Otherwise nothing is stopped, and the parents go first.
 */
export async function signalTree<T extends Target>(
  system: ProcessSystem,
  targets: readonly T[],
  signal: NodeJS.Signals,
): Promise<Map<T, string>> {
  const outcomes = new Map<T, string>();
  const stopped = new Set<Target>();
  const send = (target: Target, which: NodeJS.Signals): Promise<string> =>
    sendSignal(system, target, which).catch(errorMessage);

  const callOff = targets.length > 1 ? signalAtOwnDeath(system, targets, "SIGCONT") : undefined;
  for (const target of callOff ? targets.toReversed() : []) {
    if ((await send(target, "SIGSTOP")) === "sent") stopped.add(target);
  }
  for (const target of callOff ? targets : targets.toReversed()) {
    outcomes.set(target, await send(target, signal));
  }
  // Children first again, or a shell with job control would see its child stopped, and go on.
  for (const target of targets) {
    const wasSent = outcomes.get(target) === "sent";
    const mayBeStopped = !("process" in target) || target.process.stopped;
    if (wasSent && signal === "SIGKILL") continue;
    if (stopped.has(target) || (wasSent && mayBeStopped)) await send(target, "SIGCONT");
  }
  callOff?.();
  return outcomes;
}
