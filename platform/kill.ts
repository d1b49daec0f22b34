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
