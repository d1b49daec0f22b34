import { statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createPacer } from "../../platform/pace.ts";
import { subjectOf } from "../events.ts";
import type { Observer } from "../proof/observer.ts";
import { describeFailure, namesIn } from "../store/files.ts";
import { endOf, isFinished, type AcpxProcessLease } from "../store/lease.ts";
import { NOTE_KINDS } from "../store/notes.ts";
import type { StateDir } from "../store/state-dir.ts";
import { refreshSpared } from "./spared.ts";

export type Retention = { retentionMs: number; maxFinishedLeases: number };

/** No write or copy that is still under way is this old. */
const DRAFT_AGE_MS = 60_000;
/** The temporary name of an atomic write. */
const DRAFT = /\.json\.\d+$/;
/** A build's folder, or a file on its way there. Anything else beside them is not ours to remove. */
const BUILD = /^[\da-f]{16}(\.[\da-f-]{36})?$/;
const NOTE = new RegExp(`^([\\w-]+)\\.(asked|${NOTE_KINDS.join("|")})(\\.\\d+)?$`);

export type ExpiryScope = { state: StateDir; observer: Observer; settings: Retention };

export type Leftovers = {
  /** This host's wrapper, which stays though no lease names it yet. */
  wrapperPath: string;
  /** Other folders of the state directory in which a crash can cut off a write. */
  folders: string[];
};

/** Removes old finished leases, what belongs to no lease any more, and writes that were cut off. */
export async function expireFinished(scope: ExpiryScope, leftovers: Leftovers): Promise<void> {
  const { state } = scope;
  const { retentionMs, maxFinishedLeases } = scope.settings;
  const leases = new Set(await state.leases.all());
  const finished = [...leases].filter(isFinished);
  await refreshSpared(
    scope,
    finished.filter(({ spared }) => spared),
  );
  // A busy agent's terminals must not push the agents themselves out of the history.
  const ranked = finished
    .filter(({ leaseId, spared }) => !spared || !state.notes.has(leaseId, "spared"))
    .sort((a, b) => Number(!!a.role) - Number(!!b.role) || endOf(b) - endOf(a));
  const { old = [], recent = [] } = Object.groupBy(ranked, (lease) =>
    isOld(lease, retentionMs) ? "old" : "recent",
  );

  const pace = createPacer();
  const beyond = { retentionMs: old, maxFinishedLeases: recent.slice(maxFinishedLeases) };
  for (const [limit, due] of Object.entries(beyond)) {
    for (const lease of due) {
      await expire(state, lease, `it is finished, and beyond ${limit}`);
      leases.delete(lease);
      await pace();
    }
  }
  await removeLeftovers(state, [...leases], leftovers);
}

export async function expireUnverifiable(
  state: StateDir,
  leases: AcpxProcessLease[],
  retentionMs: number,
): Promise<void> {
  const pace = createPacer();
  for (const lease of leases) {
    await pace();
    if (Date.now() - lease.startedAt < retentionMs) continue;
    await expire(state, lease, "it cannot be verified, and is beyond retentionMs");
  }
}

function isOld(lease: AcpxProcessLease, retentionMs: number): boolean {
  return Date.now() - endOf(lease) >= retentionMs;
}

async function expire(state: StateDir, lease: AcpxProcessLease, reason: string): Promise<void> {
  try {
    state.notes.remove(lease.leaseId, ...NOTE_KINDS);
    await state.leases.remove(lease);
    state.emit({ ...subjectOf(lease), type: "expired", reason });
  } catch (error) {
    const reason = `the lease could not be removed: ${describeFailure(error)}`;
    state.emit({ ...subjectOf(lease), type: "problem", reason });
  }
}

async function removeLeftovers(
  state: StateDir,
  leases: AcpxProcessLease[],
  { wrapperPath, folders }: Leftovers,
): Promise<void> {
  const builds = new Set([wrapperPath, ...leases.map((lease) => lease.wrapperPath)].map(dirname));
  const ids = new Set(leases.map(({ leaseId }) => leaseId));
  const isStray = (note: RegExpExecArray | null): boolean => !!note && !ids.has(note[1] ?? "");
  const find = (folder: string, matches: (name: string) => boolean): string[] =>
    namesIn(folder)
      .filter(matches)
      .map((name) => join(folder, name));
  const isDraft = (name: string): boolean => DRAFT.test(name);
  const unused = [
    ...find(state.wrapperRoot, (name) => BUILD.test(name)).filter((path) => !builds.has(path)),
    ...find(state.notes.folder, (name) => isStray(NOTE.exec(name))),
    ...find(state.leases.folder, isDraft),
    ...find(state.leases.finishedFolder, isDraft),
    ...folders.flatMap((name) => find(join(state.path, name), isDraft)),
  ];
  for (const path of unused.filter(isAbandoned)) await rm(path, { recursive: true, force: true });
}

function isAbandoned(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats !== undefined && Date.now() - stats.mtimeMs > DRAFT_AGE_MS;
}
