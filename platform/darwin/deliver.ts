import { constants } from "node:os";
import { killPid } from "../kill.ts";
import type { Delivery, ProcessIdentity } from "../types.ts";
import { writeNumber, type DarwinCalls } from "./calls.ts";
import { STRUCTS } from "./layout.ts";
import { readIds, readProcess } from "./process.ts";

const MAX_TRIES = 10;

/** Takes a token first and verifies second: a token is void for whoever gets the pid next. */
export function deliver(
  calls: DarwinCalls,
  { pid, birth }: ProcessIdentity,
  signal: NodeJS.Signals,
): Delivery {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const ids = readIds(calls, pid);
    const target = readProcess(calls, pid);
    if (target?.birth !== birth) return "gone";
    if (!calls.proc_signal_with_audittoken) return killPid(pid, signal);

    const errno = ids
      ? calls.proc_signal_with_audittoken(tokenFor(pid, ids.version), constants.signals[signal])
      : constants.errno.ESRCH;
    if (errno !== constants.errno.ESRCH) return errno === 0 ? "sent" : "denied";
    // An exec voids the token too, so only an exit is final.
    if (target.exiting) return "gone";
  }
  throw new Error(`process ${pid} was changing its program each time`);
}

function tokenFor(pid: number, version: number): Buffer {
  const token = Buffer.alloc(STRUCTS.token.size);
  writeNumber(token, STRUCTS.token.fields.pid, pid);
  writeNumber(token, STRUCTS.token.fields.version, version);
  return token;
}
