import { errorCode } from "./errors.ts";
import type { Delivery } from "./types.ts";

/** `kill(2)`, for the targets of `sendSignal` that have no pidfd or handle. */
export function killPid(pid: number, signal: NodeJS.Signals): Delivery {
  try {
    process.kill(pid, signal);
    return "sent";
  } catch (error) {
    return errorCode(error) === "ESRCH" ? "gone" : "denied";
  }
}

/** Sends nothing. It sees a process that `/proc` hides, but cannot tell it from a successor. */
export function pidExists(pid: number): boolean {
  return pid > 1 && probe(pid);
}

export function groupExists(group: number): boolean {
  return group > 1 && probe(-group);
}

function probe(id: number): boolean {
  try {
    return process.kill(id, 0);
  } catch (error) {
    return errorCode(error) !== "ESRCH";
  }
}
