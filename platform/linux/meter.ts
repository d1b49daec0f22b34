import { createPacer } from "../pace.ts";
import type { Meter, Size } from "../types.ts";
import { readProcess, readResidentPages, walkBelow } from "./proc.ts";

/** A wrapper adopts its tree's orphans, so a walk down from it meets every member. */
export function createMeter(pageBytes: number): Meter {
  return async (roots) => {
    const pace = createPacer();
    const totals = new Map<number, Size>();
    for (const { pid, birth } of roots) {
      if (readProcess(pid)?.birth !== birth) continue;
      let [pages, processCount] = [0, 0];
      for (const member of walkBelow(pid)) {
        pages += readResidentPages(member);
        processCount++;
        await pace();
      }
      totals.set(pid, { memoryBytes: pages * pageBytes, processCount });
    }
    return totals;
  };
}
