import { createPacer } from "../pace.ts";
import { isEarlier, ProcessTable } from "../table.ts";
import type { ListQuery, LiveProcess } from "../types.ts";
import type { LinuxCalls } from "./calls.ts";
import { describeHidden, readHidingMount } from "./hidden.ts";
import {
  everyPid,
  listsChildren,
  readChildren,
  readProcess,
  readStat,
  walkBelow,
  withDetails,
} from "./proc.ts";

const MAX_PASSES = 20;

/** One for all listings, so that a run of short ones cannot stall the event loop either. */
const pace = createPacer();

type Listing = { entries: LiveProcess[]; settled: boolean };

export async function listProcesses(
  calls: LinuxCalls,
  query: ListQuery = {},
): Promise<ProcessTable> {
  const listing = await readUntilSettled(everyPid, query);
  return withChildrenOf(calls, listing, readHidingMount() ? listing.entries : []);
}

/** This wrapper and all that is below it, at a cost that does not grow with the rest of the machine. */
export async function listOwnTree(calls: LinuxCalls): Promise<ProcessTable> {
  // A walk cannot pass through a hidden process.
  if (readHidingMount() ?? !listsChildren()) return listProcesses(calls);
  const listing = await readUntilSettled(() => [process.pid, ...walkBelow(process.pid)], {});
  const self = listing.entries.filter(({ pid }) => pid === process.pid);
  return withChildrenOf(calls, listing, self);
}

/**
 * `/proc` is not a snapshot: a process that ends while we read may leave a child that we never saw.
 * So passes over what is new repeat until one of them loses no process.
 */
async function readUntilSettled(readPids: () => number[], query: ListQuery): Promise<Listing> {
  const seen = new Map<number, LiveProcess | undefined>();
  let settled = false;

  for (let pass = 0; pass < MAX_PASSES && !settled; pass++) {
    settled = true;
    await pace();
    for (const pid of readPids()) {
      if (seen.has(pid)) continue;
      const entry = readEntry(pid, query);
      seen.set(pid, entry);
      if (!entry) settled = false;
      await pace();
    }

    // Descent is proof only if the parent held its pid from before its children were read until after.
    for (const [pid, children] of Map.groupBy(running(seen), (entry) => entry.parentPid)) {
      await pace();
      const parent = seen.get(pid);
      if (!seen.has(pid) || (parent && readProcess(pid)?.birth === parent.birth)) continue;
      seen.delete(pid);
      for (const child of children) {
        seen.set(child.pid, readEntry(child.pid, query));
        await pace();
      }
      settled = false;
    }
  }
  return { entries: running(seen), settled };
}

/** Adds the children that the kernel lists for these parents, and that `/proc` does not show. */
async function withChildrenOf(
  calls: LinuxCalls,
  { entries, settled }: Listing,
  parents: LiveProcess[],
): Promise<ProcessTable> {
  const listed = new Set(entries.map(({ pid }) => pid));
  const hidden: LiveProcess[] = [];
  for (const parent of parents) {
    const missing = readChildren(parent.pid).filter((pid) => !listed.has(pid));
    // The parent's birth vouches for its list.
    if (missing.length > 0 && readProcess(parent.pid)?.birth !== parent.birth) continue;
    for (const pid of missing) {
      const stat = readStat(pid);
      const child = stat ? undefined : describeHidden(calls, pid, parent);
      if (child) hidden.push(child);
      if (stat?.zombie === false && parent.pid === process.pid) settled = false;
    }
    await pace();
  }
  return new ProcessTable([...entries, ...hidden], process.pid, settled);
}

function running(seen: Map<number, LiveProcess | undefined>): LiveProcess[] {
  return [...seen.values()].filter((entry) => entry !== undefined);
}

function readEntry(pid: number, { detailsSince, previous }: ListQuery): LiveProcess | undefined {
  const entry = readProcess(pid);
  if (!entry || detailsSince === undefined || isEarlier(entry.birth, detailsSince)) return entry;

  // A new name means a new program, and an empty environment may have been read in mid-exec.
  const before = previous?.find(entry);
  const reusable = before?.name === entry.name && before.details?.environment?.length;
  return reusable ? { ...entry, details: before.details } : withDetails(entry);
}
