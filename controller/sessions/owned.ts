import { combineReports, type CleanupReport } from "../../leases/cleanup/cleanup.ts";
import { settlesWithin } from "../../leases/timing.ts";
import type { SessionOwnerFields } from "../../visibility/index.ts";
import { handleOf } from "../acpx/handles.ts";
import type { AcpRuntimeHandle } from "../acpx/types.ts";
import type { Launches } from "../live/launches.ts";
import type { SessionState } from "../state.ts";

export type OwnedCloseReport = CleanupReport & {
  /** The sessions that were closed, deepest first. */
  sessionKeys: string[];
};

/** The head start that deeper sessions get, over all levels together. */
const HEAD_START_MS = 500;

/** Each level is closed once the one below is, or has had its head start, so their waits overlap. */
export async function closeOwned(
  { state, launches }: { state: SessionState; launches: Launches },
  ownerKey: string,
  close: (sessionKey: string, handles: AcpRuntimeHandle[]) => Promise<CleanupReport>,
): Promise<OwnedCloseReport> {
  const opening = [...launches.operations]
    .map(({ purpose }) => purpose)
    .filter(({ owner }) => owner);
  const stored = (await state.owners.all()).map(({ sessionKey, owner }) => ({ sessionKey, owner }));
  const levels = findOwned([...stored, ...opening], ownerKey);

  const closes = new Map<string, Promise<CleanupReport>>();
  for (const level of levels) {
    await settlesWithin(
      Promise.all(closes.values()),
      HEAD_START_MS / Math.max(1, levels.length - 1),
    );
    for (const sessionKey of level) {
      const handles = findOpenHandles(state, launches, sessionKey);
      const isOpening = opening.some((purpose) => purpose.sessionKey === sessionKey);
      if (handles.length > 0 || isOpening) closes.set(sessionKey, close(sessionKey, handles));
    }
  }
  const reports = await Promise.all(closes.values());
  const problems = reports.flatMap(({ problem }) => problem ?? []);
  const trees = reports.flatMap((report) => report.trees);
  return { ...combineReports(trees, problems), sessionKeys: [...closes.keys()] };
}

/** The keys below this one, by level, deepest first. A session with two owners goes below both. */
function findOwned(
  sessions: { sessionKey?: string; owner?: SessionOwnerFields }[],
  ownerKey: string,
): string[][] {
  const links = sessions.flatMap(({ sessionKey = "", owner }) =>
    [owner?.ownerSessionKey, owner?.spawnedBy, owner?.parentSessionKey].map((by) => ({
      by,
      sessionKey,
    })),
  );
  const owned = Map.groupBy(links, ({ by }) => by);
  const childrenOf = (key: string): string[] =>
    owned.get(key)?.map((link) => link.sessionKey) ?? [];

  // Each key comes before all that it owns, except where that would close a cycle.
  const seen = new Set<string>();
  const order: string[] = [];
  (function visit(key: string): void {
    seen.add(key);
    for (const child of childrenOf(key)) if (!seen.has(child)) visit(child);
    order.unshift(key);
  })(ownerKey);

  const depths = new Map<string, number>();
  const levels: string[][] = [];
  for (const key of order) {
    const depth = depths.get(key) ?? 0;
    (levels[depth] ??= []).push(key);
    for (const child of childrenOf(key))
      depths.set(child, Math.max(depth + 1, depths.get(child) ?? 0));
  }
  return levels.slice(1).reverse();
}

/** One-shot runs share a key, so there can be several. */
function findOpenHandles(
  state: SessionState,
  launches: Launches,
  sessionKey: string,
): AcpRuntimeHandle[] {
  const live = launches
    .where((launch) => launch.sessionKey === sessionKey)
    .map(({ recordId }) => recordId);
  const latest = state.owners.find(sessionKey)?.recordId;
  return [...new Set([sessionKey, latest, ...live])].flatMap((recordId) => {
    const record = recordId === undefined ? undefined : state.records.find(recordId);
    return record && (!record.closed || live.includes(recordId)) ? handleOf(record) : [];
  });
}
