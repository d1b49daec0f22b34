import { createPacer } from "../pace.ts";
import { isEarlier, ProcessTable } from "../table.ts";
import type { ListQuery, LiveProcess } from "../types.ts";
import type { WindowsCalls } from "./calls.ts";
import { readDetails } from "./details.ts";
import { readSnapshot } from "./snapshot.ts";

export async function listProcesses(
  calls: WindowsCalls,
  { detailsSince, previous }: ListQuery = {},
): Promise<ProcessTable> {
  const pace = createPacer();
  const older = new Set<number>();
  const all: LiveProcess[] = [];
  let isRecent = false;

  for (const { process: entry } of readSnapshot(calls).values()) {
    // An orphan goes on naming its dead parent's pid, which a younger stranger may have by now.
    const parentPid = older.has(entry.parentPid) ? entry.parentPid : 0;
    older.add(entry.pid);
    isRecent ||= detailsSince !== undefined && !isEarlier(entry.birth, detailsSince);
    const details = isRecent
      ? (previous?.find(entry)?.details ?? readDetails(calls, entry))
      : undefined;
    if (details === "gone") continue;
    all.push({ ...entry, parentPid, parentIsProven: true, details });
    await pace();
  }
  return new ProcessTable(all, process.pid);
}
