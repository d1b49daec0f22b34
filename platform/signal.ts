import type { ChildProcess } from "node:child_process";
import { killPid } from "./kill.ts";
import type { ProcessTable } from "./table.ts";
import type { Delivery, LiveProcess, ProcessSystem } from "./types.ts";

export type Target =
  /** A process that the caller has proven to be its own, and the listing that proved it. */
  | { process: LiveProcess; seenIn: ProcessTable }
  /** A group that the caller created and has never seen empty. */
  | { ownGroup: number }
  /** The caller's child. Its pid cannot be reused until Node has seen it exit, so it needs no listing. */
  | { ownChild: ChildProcess };

export type SignalOutcome = Delivery | "refused";

/**
 * Sends every signal that this package sends to another process. The back end checks the target's
 * birth again as it delivers, and a stopped target is continued so that it can act on the signal.
 */
export async function sendSignal(
  system: ProcessSystem,
  target: Target,
  signal: NodeJS.Signals,
): Promise<SignalOutcome> {
  if ("ownGroup" in target) {
    const { ownGroup } = target;
    return ownGroup > 1 && ownGroup !== process.pid ? killPid(-ownGroup, signal) : "refused";
  }
  if ("ownChild" in target) {
    const { pid, exitCode, signalCode } = target.ownChild;
    return pid === undefined || (exitCode ?? signalCode) !== null ? "gone" : killPid(pid, signal);
  }

  const { process: proven, seenIn: table } = target;
  const isSelfOrAncestor = [...table.lineage(table.selfPid)].some(({ pid }) => pid === proven.pid);
  if (proven.pid <= 1 || isSelfOrAncestor) return "refused";

  const delivery = await system.deliver(proven, signal);
  if (delivery === "sent" && proven.stopped && signal !== "SIGKILL") {
    await system.deliver(proven, "SIGCONT");
  }
  return delivery;
}
