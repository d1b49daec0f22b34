import { killPid } from "./kill.ts";
import type { ProcessTable } from "./table.ts";
import type { DeathSignal, Delivery, LiveProcess, OwnChild, ProcessSystem } from "./types.ts";

export type Target =
  /** A process that the caller has proven to be its own, and the listing that proved it. */
  | { process: LiveProcess; seenIn: ProcessTable }
  /** A group that the caller created and has never seen empty. */
  | { ownGroup: number }
  /** The caller's child, which needs no listing. */
  | { ownChild: OwnChild };

export type SignalOutcome = Delivery | "refused";

/**
 * Sends every signal that this package sends to another process. The back end checks a proven
 * process's birth again as it delivers.
 */
export async function sendSignal(
  system: ProcessSystem,
  target: Target,
  signal: NodeJS.Signals,
): Promise<SignalOutcome> {
  const id = idOf(target);
  if (typeof id === "string") return id;
  return "process" in target ? system.deliver(target.process, signal) : killPid(id, signal);
}

/**
 * Has the kernel send a signal if this process dies, however it dies. It can be prepared before its
 * target exists. Undefined where the OS has no way.
 */
export function signalAtOwnDeath(
  system: ProcessSystem,
  signal: NodeJS.Signals,
): DeathSignal<Target> | undefined {
  const prepared = system.deliverAtDeath?.(signal);
  if (!prepared) return undefined;
  return {
    ...prepared,
    aimAt(target) {
      const id = idOf(target);
      if (typeof id === "number") prepared.aimAt(id);
    },
  };
}

/** As `kill(2)` takes it, or why the target must get nothing. */
function idOf(target: Target): number | "gone" | "refused" {
  if ("ownGroup" in target) {
    const { ownGroup } = target;
    return ownGroup > 1 && ownGroup !== process.pid ? -ownGroup : "refused";
  }
  if ("ownChild" in target) {
    const { pid, exitCode, signalCode } = target.ownChild;
    return pid === undefined || (exitCode ?? signalCode) !== null ? "gone" : pid;
  }
  const { process: proven, seenIn: table } = target;
  const isSelfOrAncestor = [...table.lineage(table.selfPid)].some(({ pid }) => pid === proven.pid);
  return proven.pid <= 1 || isSelfOrAncestor ? "refused" : proven.pid;
}
