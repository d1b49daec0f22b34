import { createPacer } from "../pace.ts";
import type { ProcessTable } from "../table.ts";
import type { DarwinCalls } from "./calls.ts";
import { readDetails } from "./details.ts";
import {
  LAUNCHD,
  readIds,
  readPids,
  readProcesses,
  readSession,
  type DarwinProcess,
} from "./process.ts";

const MAX_PASSES = 20;

export type Listing = { processes: DarwinProcess[]; settled: boolean };

/** By pid. One that was lost stays, so that it is not read again. */
type Seen = Map<number, DarwinProcess | undefined>;

/**
 * A process that ends while we read may leave a child that we never saw. So passes over what is new
 * repeat until one of them loses no process.
 */
export async function listProcesses(
  calls: DarwinCalls,
  wantsDetails: (entry: DarwinProcess) => boolean,
  previous?: ProcessTable,
): Promise<Listing> {
  const pace = createPacer();
  const seen: Seen = new Map();
  let settled = false;

  function describe(row: DarwinProcess): DarwinProcess {
    const entry = { ...row, ...readIds(calls, row.pid), sessionId: readSession(calls, row.pid) };
    if (!wantsDetails(entry)) return entry;
    const before: DarwinProcess | undefined = previous?.find(entry);
    const isSameProgram = before?.version === entry.version && before?.details?.environment;
    return { ...entry, details: isSameProgram ? before.details : readDetails(calls, row.pid) };
  }

  for (let pass = 0; pass < MAX_PASSES && !settled; pass++) {
    const pids = readPids(calls).filter((pid) => !seen.has(pid));
    if (pids.length === 0) return { processes: withOrigins(seen), settled: true };
    const before = readProcesses(calls);
    for (const pid of pids) {
      const row = before.get(pid);
      seen.set(pid, row && describe(row));
      await pace();
    }

    // What was read by pid is a process's own only if it held the pid from before until after.
    const after = readProcesses(calls);
    for (const { pid, birth } of running(seen)) {
      const row = after.get(pid);
      if (row?.birth === birth) seen.set(pid, { ...seen.get(pid), ...row });
      else seen.set(pid, undefined);
    }
    settled = pids.every((pid) => seen.get(pid));
  }
  return { processes: withOrigins(seen), settled };
}

function withOrigins(seen: Seen): DarwinProcess[] {
  const launchdVersion = seen.get(LAUNCHD)?.version;
  return running(seen).map((entry) => {
    const { parentPid, sessionId, parentUniqueId = NaN, originalParentVersion = NaN } = entry;
    return {
      ...entry,
      // Births are calendar times, so once the clock is set back a child can look the elder.
      parentIsProven: seen.get(parentPid)?.uniqueId === parentUniqueId,
      startedBySystem:
        parentPid === LAUNCHD &&
        (sessionId === LAUNCHD || originalParentVersion === launchdVersion),
    };
  });
}

function running(seen: Seen): DarwinProcess[] {
  return [...seen.values()].filter((entry) => entry !== undefined);
}
