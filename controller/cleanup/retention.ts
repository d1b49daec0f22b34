import { statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { errorMessage } from "../../platform/errors.ts";
import type { State } from "../context.ts";
import { subjectOf } from "../events.ts";
import { entriesOf } from "../state/files.ts";
import { isFinished, type AcpxProcessLease } from "../state/lease.ts";

/** No write or copy that is still under way is this old. */
const DRAFT_AGE_MS = 60_000;
/** The temporary name of an atomic write. */
const DRAFT = /\.json\.\d+$/;
/** A build's folder, or a file on its way there. Anything else beside them is not ours to remove. */
const BUILD = /^[\da-f]{16}(\.[\da-f-]{36})?$/;

/** Removes old finished leases, the wrappers that no lease names, and writes that a crash cut off. */
export async function expireFinished(state: State, currentWrapperPath: string): Promise<void> {
  const { retentionMs, maxFinishedLeases } = state.settings;
  const leases = new Set(await state.leases.all());
  const endOf = (lease: AcpxProcessLease): number => lease.endedAt ?? lease.startedAt;
  const newestFirst = [...leases].filter(isFinished).sort((a, b) => endOf(b) - endOf(a));

  for (const [rank, lease] of newestFirst.entries()) {
    if (rank < maxFinishedLeases && Date.now() - endOf(lease) < retentionMs) continue;
    const limit = rank < maxFinishedLeases ? "retentionMs" : "maxFinishedLeases";
    await expire(state, lease, `it is finished, and beyond ${limit}`);
    leases.delete(lease);
  }

  const inUse = new Set(
    [currentWrapperPath, ...[...leases].map((l) => l.wrapperPath)].map(dirname),
  );
  const folders = [state.leases.folder, state.leases.finishedFolder, state.owners.folder];
  const unused = [
    ...entriesOf(state.wrapperRoot).filter(
      (path) => BUILD.test(basename(path)) && !inUse.has(path),
    ),
    ...folders.flatMap(entriesOf).filter((path) => DRAFT.test(path)),
  ];
  for (const path of unused.filter(isAbandoned)) await rm(path, { recursive: true, force: true });
}

export async function expireUnverifiable(state: State, leases: AcpxProcessLease[]): Promise<void> {
  for (const lease of leases) {
    if (Date.now() - lease.startedAt < state.settings.retentionMs) continue;
    await expire(state, lease, "it cannot be verified, and is beyond retentionMs");
  }
}

async function expire(state: State, lease: AcpxProcessLease, reason: string): Promise<void> {
  try {
    await state.leases.remove(lease);
    state.emit({ ...subjectOf(lease), type: "expired", reason });
  } catch (error) {
    const reason = `the lease could not be removed: ${errorMessage(error)}`;
    state.emit({ ...subjectOf(lease), type: "problem", reason });
  }
}

function isAbandoned(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats !== undefined && Date.now() - stats.mtimeMs > DRAFT_AGE_MS;
}
