import { setTimeout } from "node:timers/promises";
import { errorCode } from "./errors.ts";

const BUSY = new Set<string | undefined>(["EPERM", "EACCES", "EBUSY"]);
const PATIENCE_MS = 10_000;
const LONGEST_PAUSE_MS = 100;

/**
 * Windows will not replace or remove a file that a reader or a virus scanner has open, so there the
 * change is tried again for a while. Elsewhere the same errors are final.
 */
export async function retryWhileBusy<T>(change: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + (process.platform === "win32" ? PATIENCE_MS : 0);
  for (let pauseMs = 2; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    try {
      return await change();
    } catch (error) {
      if (!BUSY.has(errorCode(error)) || performance.now() >= deadline) throw error;
      await setTimeout(pauseMs);
    }
  }
}
