/**
 * Darwin has nothing that every descendant inherits, so a wrapper writes down whom it has followed.
 * A host reads that as the mark, which then outlasts a killed wrapper as it does on Linux.
 */
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { TREE_VARIABLE } from "../portable/adapter.ts";
import { variableOf } from "../table.ts";
import type { DarwinCalls } from "./calls.ts";
import type { Evidence } from "./family.ts";
import type { Listing } from "./list.ts";
import { readBootId, readUserFolder } from "./machine.ts";
import type { DarwinProcess } from "./process.ts";

const FOLDER = "acpx-lifecycle-trees";

export type Roster = Evidence & {
  version: 1;
  /** Unique ids start again at each boot. */
  boot: string;
  /** The wrapper's unique id. */
  wrapper: number;
  mark: string;
  /** The value of `TREE_VARIABLE` that the adapter was given. */
  marker: string;
};

/** Returns a function that stores the evidence. With no members, it removes the file. */
export function createRoster(
  calls: DarwinCalls,
  tree: Pick<Roster, "wrapper" | "mark" | "marker">,
): (evidence: Evidence) => void {
  const [folder, boot] = [findFolder(calls), readBootId(calls)];
  return (evidence) => {
    if (folder === undefined) return;
    const path = join(folder, `${tree.wrapper}.json`);
    const roster: Roster = { version: 1, boot, ...tree, ...evidence };
    attempt(() => (roster.members.length > 0 ? write(path, roster) : rmSync(path)));
  };
}

function write(path: string, roster: Roster): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.draft`, JSON.stringify(roster), { mode: 0o600 });
  renameSync(`${path}.draft`, path);
}

/** Makes a listing with marks on the rosters' members, their children and the sessions they led. */
export async function withMarks(
  calls: DarwinCalls,
  list: () => Promise<Listing>,
): Promise<Listing> {
  // The rosters come first, so that one whose processes are not listed can never match again.
  const rosters = readRosters(calls);
  const { processes, settled } = await list();
  const ids = new Set(processes.flatMap((entry) => [entry.uniqueId, entry.parentUniqueId]));
  const parentVersions = new Set(processes.map((entry) => entry.originalParentVersion));
  for (const [path, { wrapper, members, versions }] of rosters) {
    const provesAnything =
      [wrapper, ...members].some((id) => ids.has(id)) ||
      versions.some((version) => parentVersions.has(version));
    if (settled && !provesAnything) attempt(() => rmSync(path));
  }

  const rosterOf = matchRosters([...rosters.values()], processes);
  return { processes: processes.map((entry) => withMark(entry, rosterOf(entry))), settled };
}

function matchRosters(
  rosters: Roster[],
  processes: DarwinProcess[],
): (entry: DarwinProcess) => Roster | undefined {
  // Where wrappers are nested, the innermost is the youngest, and has the last word.
  const outerFirst = rosters.toSorted((a, b) => a.wrapper - b.wrapper);
  const indexBy = (key: keyof Evidence): Map<number | undefined, Roster> =>
    new Map(outerFirst.flatMap((roster) => roster[key].map((id) => [id, roster] as const)));
  const [byMember, byVersion] = [indexBy("members"), indexBy("versions")];
  const byDescent = (entry: DarwinProcess): Roster | undefined =>
    byMember.get(entry.uniqueId) ??
    byMember.get(entry.parentUniqueId) ??
    byVersion.get(entry.originalParentVersion);

  // Only a descendant that is still in a session shows that its id has not gone to a stranger.
  const bySession = new Map<number | undefined, Roster>();
  for (const entry of processes) {
    const { pid, sessionId = NaN } = entry;
    const roster = byDescent(entry);
    if (roster && (sessionId === pid || roster.sessions.includes(sessionId))) {
      bySession.set(sessionId, roster);
    }
  }
  return (entry) => byDescent(entry) ?? bySession.get(entry.sessionId);
}

function withMark(entry: DarwinProcess, roster: Roster | undefined): DarwinProcess {
  if (!roster || !entry.details) return entry;
  // An inner wrapper may have missed a process of its own that an outer one saw.
  const isAnothers = (variableOf(entry, TREE_VARIABLE) ?? roster.marker) !== roster.marker;
  return isAnothers ? entry : { ...entry, details: { ...entry.details, mark: roster.mark } };
}

/** This boot's, by path. Those of earlier boots are removed. */
function readRosters(calls: DarwinCalls): Map<string, Roster> {
  const [folder, boot] = [findFolder(calls), readBootId(calls)];
  const rosters = new Map<string, Roster>();
  if (folder === undefined) return rosters;
  for (const name of attempt(() => readdirSync(folder)) ?? []) {
    const path = join(folder, name);
    const roster = name.endsWith(".json") ? attempt(() => parse(path)) : undefined;
    if (roster?.boot === boot) rosters.set(path, roster);
    else if (roster) attempt(() => rmSync(path));
  }
  return rosters;
}

function parse(path: string): Roster | undefined {
  const roster = JSON.parse(readFileSync(path, "utf8")) as Partial<Roster>;
  const { members, versions = [], sessions = [] } = roster;
  const isSound =
    roster.version === 1 &&
    [members, versions, sessions].every((ids) => ids?.every((id) => Number.isInteger(id)));
  return isSound ? ({ ...roster, versions, sessions } as Roster) : undefined;
}

function findFolder(calls: DarwinCalls): string | undefined {
  const parent = readUserFolder(calls);
  return parent && join(parent, FOLDER);
}

/** A roster only adds to the evidence, so a full disk or a damaged file must stop nothing. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
