import { delay, now } from "./clock.ts";
import { errorMessage } from "./errors.ts";
import { sendSignal, signalAtOwnDeath, type Target } from "./signal.ts";
import type { ProcessSystem } from "./types.ts";

/** For a whole tree to come to a stop. A process that is stuck in the kernel never does. */
const STOP_LIMIT_MS = 500;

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
  const deadline = now() + STOP_LIMIT_MS;
  for (const target of callOff ? targets.toReversed() : []) {
    if (await mayParentNotice(system, target, stopped, deadline)) continue;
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

/** Until its own SIGSTOP has taken effect, a shell can see its job stop. This waits for that. */
async function mayParentNotice(
  system: ProcessSystem,
  target: Target,
  stopped: ReadonlySet<Target>,
  deadline: number,
): Promise<boolean> {
  const parent = "process" in target ? target.seenIn.parentOf(target.process) : undefined;
  const isParent = (other: Target): boolean =>
    "process" in other
      ? other.process.pid === parent?.pid
      : "ownGroup" in other && other.ownGroup === parent?.groupId;
  if (!parent || ![...stopped].some(isParent)) return false;
  for (;;) {
    const found = await system.find(parent.pid).catch(() => undefined);
    if (!found || found.stopped) return false;
    if (now() > deadline) return true;
    await delay(1);
  }
}
