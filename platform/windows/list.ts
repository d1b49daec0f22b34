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
  const snapshot = readSnapshot(calls);
  const all: LiveProcess[] = [];

  for (const { process: entry } of snapshot.values()) {
    // An orphan goes on naming its dead parent's pid, which a younger stranger may have by now.
    const parent = snapshot.get(entry.parentPid)?.process;
    const parentPid = parent && !isEarlier(entry.birth, parent.birth) ? parent.pid : 0;
    const details =
      detailsSince === undefined || isEarlier(entry.birth, detailsSince)
        ? undefined
        : (previous?.find(entry)?.details ?? readDetails(calls, entry));
    if (details === "gone") continue;
    all.push({ ...entry, parentPid, details });
    await pace();
  }
  return new ProcessTable(all, process.pid);
}
