/** Removes sessions that were closed long ago. */
import { statSync } from "node:fs";
import { describeFailure } from "../leases/internal.ts";
import { findDrafts, removeAll } from "./drafts.ts";
import type { RecordSummary } from "./records.ts";
import { archiveFolders, type SessionState } from "./state.ts";

export type PrunedSession = { sessionKey: string; closedAt: number; paths: string[] };
export type PruneReport = { sessions: PrunedSession[]; problem?: string };

type Options = {
  /** In Unix milliseconds. */
  closedBefore: number;
  dryRun?: boolean;
  /** A host knows of calls that have no lease yet. */
  isInUse?: (sessionKey: string) => boolean;
};

export async function prune(state: SessionState, options: Options): Promise<PruneReport> {
  const { closedBefore, dryRun, isInUse } = options;
  const { owners } = state;
  const isOld = (record: RecordSummary | undefined): boolean =>
    !!record?.closed && record.closedAt <= closedBefore;
  const hasLease = watchLeases(state);
  const drafts = findDrafts(state);
  if (!dryRun) await removeAll(drafts.abandoned);

  const byKey = Map.groupBy(await state.records.all(), ({ sessionKey }) => sessionKey);
  const candidates = [...byKey].filter(([, records]) => records.some(isOld));
  if (candidates.length === 0) return { sessions: [] };
  const staying = [...byKey].filter(([, records]) => !records.every(isOld)).map(([key]) => key);
  const links = await findLinks(state, staying);
  const copies = await Promise.all(
    archiveFolders(state).map((each) => state.records.readFolder(each)),
  );
  const archives = Map.groupBy(
    copies.flatMap((each) => [...each]),
    ([, copy]) => copy.recordId,
  );

  const report: PruneReport = { sessions: [] };
  for (const [sessionKey, records] of candidates) {
    if (links.has(sessionKey) || (await hasLease(sessionKey)) || isInUse?.(sessionKey)) continue;
    // A session may have been opened again since it was listed.
    const old = records.filter(({ recordId }) => isOld(state.records.find(recordId)));
    if (old.length === 0) continue;
    // One-shot runs share a key, and so an owner.
    const left = records.filter((record) => !old.includes(record));
    const paths = old.flatMap(({ recordId }) => [
      ...(drafts.byRecord.get(recordId) ?? []),
      ...state.records.copiesOf(recordId),
      ...(archives.get(recordId) ?? []).map(([path]) => path),
    ]);
    if (left.length === 0 && owners.has(sessionKey)) paths.push(owners.pathOf(sessionKey));
    const closedAt = Math.max(...old.map((record) => record.closedAt));
    try {
      if (!dryRun) await remove(state, sessionKey, paths, left);
      report.sessions.push({ sessionKey, closedAt, paths });
    } catch (error) {
      report.problem = `a session could not be removed: ${describeFailure(error)}`;
      state.emit({ type: "problem", sessionKey, reason: report.problem });
    }
  }
  return report;
}

/** Says whether a key has an unfinished lease. The leases are read again only when they change. */
function watchLeases({ leases }: SessionState): (sessionKey: string) => Promise<boolean> {
  let known: { changedAt?: number; keys: Set<string> } | undefined;
  return async (key) => {
    const changedAt = statSync(leases.folder, { throwIfNoEntry: false })?.mtimeMs;
    if (!known || known.changedAt !== changedAt) {
      const keys = new Set((await leases.unfinished()).map(({ sessionKey }) => sessionKey));
      known = { changedAt, keys };
    }
    return known.keys.has(key);
  };
}

async function remove(
  { owners, emit }: SessionState,
  sessionKey: string,
  paths: string[],
  left: RecordSummary[],
): Promise<void> {
  await removeAll(paths);
  const newest = left.toSorted((a, b) => a.createdAt - b.createdAt).at(-1);
  const latestId = owners.find(sessionKey)?.recordId;
  if (newest && !left.some(({ recordId }) => recordId === latestId)) {
    await owners.update({ sessionKey, recordId: newest.recordId });
  }
  emit({ type: "pruned", sessionKey, reason: "it has been closed for long enough" });
}

/** The sessions that link a remaining session to a more distant owner. closeOwnedBy needs them. */
async function findLinks({ owners }: SessionState, staying: string[]): Promise<Set<string>> {
  const ownerOf = new Map<string, string>();
  for (const { sessionKey: key, owner } of await owners.all()) {
    if (owner && owner.ownerSessionKey !== key) ownerOf.set(key, owner.ownerSessionKey);
  }
  const links = new Set<string>();
  for (const key of staying) {
    let above = ownerOf.get(key);
    for (; above && ownerOf.has(above) && !links.has(above); above = ownerOf.get(above)) {
      links.add(above);
    }
  }
  return links;
}
