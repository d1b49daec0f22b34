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
  try {
    return pid > 1 && process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) !== "ESRCH";
  }
}
