/**
 * Windows will not replace or remove a file that a reader or a virus scanner has open, so there the
 * change is tried again for a while. Elsewhere the same errors are final.
 */
import { setTimeout } from "node:timers/promises";
import { errorCode } from "./errors.ts";

const BUSY = new Set<string | undefined>(["EPERM", "EACCES", "EBUSY"]);
const PATIENCE_MS = 10_000;
const BLOCKING_PATIENCE_MS = 50;
const PAUSE_MS = 25;

export async function retryWhileBusy<T>(change: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await change();
    } catch (error) {
      if (!isWorthRetrying(error, deadline)) throw error;
      await setTimeout(PAUSE_MS);
    }
  }
}

/** It holds up the event loop, so it outlasts only a reader. */
export function retryWhileBusySync(change: () => void): void {
  const deadline = performance.now() + BLOCKING_PATIENCE_MS;
  for (;;) {
    try {
      change();
      return;
    } catch (error) {
      if (!isWorthRetrying(error, deadline)) throw error;
    }
  }
}

function isWorthRetrying(error: unknown, deadline: number): boolean {
  return process.platform === "win32" && BUSY.has(errorCode(error)) && performance.now() < deadline;
}
