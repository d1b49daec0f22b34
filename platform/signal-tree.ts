import { errorMessage } from "./errors.ts";
import { sendSignal, type Target } from "./signal.ts";
import type { ProcessSystem } from "./types.ts";

/**
 * Signals the targets in the order given, and continues those that are stopped, so that they can
 * act on it. Gives each target's outcome, or its error's message.
 *
 * Nothing is stopped meanwhile. When a job's top process exits, the kernel sends SIGHUP to the
 * job's whole group if any member is stopped, and that would reach spared processes too.
 */
export async function signalTree<T extends Target>(
  system: ProcessSystem,
  targets: readonly T[],
  signal: NodeJS.Signals,
): Promise<Map<T, string>> {
  const send = (target: Target, which: NodeJS.Signals): Promise<string> =>
    sendSignal(system, target, which).catch(errorMessage);

  // For the same reason, a job that is already stopped must be running before its shell exits.
  for (const job of targets.filter(isStoppedJob)) await send(job, "SIGCONT");

  const outcomes = new Map<T, string>();
  for (const target of [
    ...targets.filter(isHidden),
    ...targets.filter((each) => !isHidden(each)),
  ]) {
    const outcome = await send(target, signal);
    outcomes.set(target, outcome);
    const mayBeStopped = !("process" in target) || target.process.stopped;
    if (outcome === "sent" && mayBeStopped && signal !== "SIGKILL") await send(target, "SIGCONT");
  }
  return outcomes;
}

/** A process that `/proc` hides is known only as its parent's child, so it must go before that. */
function isHidden(target: Target): boolean {
  return "process" in target && target.process.hidden === true;
}

/** The kernel's rule never applies to the first group of a session. */
function isStoppedJob(target: Target): boolean {
  if (!("process" in target)) return false;
  const { stopped = false, groupId, sessionId } = target.process;
  return stopped && groupId !== sessionId;
}
