import { readdirSync } from "node:fs";
import { createPacer } from "../pace.ts";
import { isEarlier, ProcessTable } from "../table.ts";
import type { ListQuery, LiveProcess } from "../types.ts";
import { readProcess, withDetails } from "./proc.ts";

const MAX_PASSES = 20;

/**
 * `/proc` is not a snapshot: a process that ends while we read may leave a child that we never saw.
 * So passes over what is new repeat until one of them loses no process.
 */
export async function listProcesses(query: ListQuery = {}): Promise<ProcessTable> {
  const pace = createPacer();
  const seen = new Map<number, LiveProcess | undefined>();
  let settled = false;

  for (let pass = 0; pass < MAX_PASSES && !settled; pass++) {
    settled = true;
    for (const pid of readdirSync("/proc").map(Number)) {
      if (Number.isNaN(pid) || seen.has(pid)) continue;
      const entry = readEntry(pid, query);
      seen.set(pid, entry);
      if (!entry) settled = false;
      await pace();
    }

    // Descent is proof only if the parent held its pid from before its children were read until after.
    for (const [pid, children] of Map.groupBy(running(seen), (entry) => entry.parentPid)) {
      const parent = seen.get(pid);
      if (!seen.has(pid) || (parent && readProcess(pid)?.birth === parent.birth)) continue;
      seen.delete(pid);
      for (const child of children) seen.set(child.pid, readEntry(child.pid, query));
      settled = false;
    }
  }
  return new ProcessTable(running(seen), process.pid, settled);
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
