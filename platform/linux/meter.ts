import { createPacer } from "../pace.ts";
import type { Meter } from "../types.ts";
import { readChildren, readProcess, readResidentPages } from "./proc.ts";

/** A wrapper adopts its tree's orphans, so a walk down from it meets every member. */
export function createMeter(pageBytes: number): Meter {
  return async (roots) => {
    const pace = createPacer();
    const totals = new Map<number, number>();
    for (const { pid, birth } of roots) {
      // Only the wrapper's main thread spawns and adopts.
      const members = new Set(readChildren(pid, [pid]));
      if (readProcess(pid)?.birth !== birth) continue;
      let pages = 0;
      for (const member of members) {
        pages += readResidentPages(member);
        for (const child of readChildren(member)) members.add(child);
        await pace();
      }
      totals.set(pid, pages * pageBytes);
    }
    return totals;
  };
}
