import type { SessionState } from "../conversations/index.ts";
import {
  combineReports,
  isCleared,
  settlesWithin,
  type CleanupReport,
} from "../leases/internal.ts";
import type { SessionOwnerFields } from "../visibility/index.ts";
import type { Registry } from "./registry.ts";

export type OwnedCloseReport = CleanupReport & {
  /** The sessions that were closed, deepest first. */
  sessionKeys: string[];
};

/** The head start that deeper sessions get, over all levels together. */
const HEAD_START_MS = 500;

/** Goes on until none is open, since a session can open another while it is being closed. */
export async function closeOwned(
  state: SessionState,
  registry: Registry,
  ownerKey: string,
  reason: string | undefined,
): Promise<OwnedCloseReport> {
  const reports: [key: string, report: CleanupReport][] = [];
  const hasFailed = (key: string): boolean =>
    reports.some(
      ([each, { problem, trees }]) => each === key && (problem ?? !trees.every(isCleared)),
    );

  for (;;) {
    // A session that is opened while the stored owners are read is in the registry before or after.
    const links = [
      ...ownersInUse(registry),
      ...(await state.owners.all()),
      ...ownersInUse(registry),
    ];
    const levels = findOwned(links, ownerKey);
    const closes: Promise<(typeof reports)[number]>[] = [];
    for (const level of levels) {
      await settlesWithin(Promise.all(closes), HEAD_START_MS / Math.max(1, levels.length - 1));
      for (const key of level.filter((each) => !hasFailed(each))) {
        const ofKey = closeKey(state, registry, key, reason);
        closes.push(...ofKey.map(async (close) => [key, await close] as (typeof reports)[number]));
      }
    }
    if (closes.length === 0) break;
    reports.push(...(await Promise.all(closes)));
  }
  const trees = reports.flatMap(([, report]) => report.trees);
  const problems = reports.flatMap(([, { problem }]) => problem ?? []);
  return {
    ...combineReports(trees, problems),
    sessionKeys: [...new Set(reports.map(([key]) => key))],
  };
}

function ownersInUse(registry: Registry): { sessionKey: string; owner?: SessionOwnerFields }[] {
  return registry.all.flatMap(({ conversation, requestedOwners }) =>
    requestedOwners.map((owner) => ({ sessionKey: conversation.key, owner })),
  );
}

/** Closes what is open of a key. One-shot runs share one, so there can be several. */
function closeKey(
  { owners, records }: SessionState,
  registry: Registry,
  key: string,
  reason: string | undefined,
): Promise<CleanupReport>[] {
  if (registry.isShutDown) return [];
  const inUse = registry.all.filter(
    (session) => session.conversation.key === key && session.isOpen,
  );
  const stored = [...new Set([key, owners.find(key)?.recordId ?? key])].filter(
    (recordId) =>
      records.find(recordId)?.closed === false &&
      !inUse.some(({ conversation }) => conversation.recordId === recordId),
  );
  return [
    ...inUse.map((session) => session.close({ key, isOneShot: false }, "release", reason)),
    ...stored.map((recordId) =>
      registry.close({ key, recordId, isOneShot: recordId !== key }, "release", reason),
    ),
  ];
}

/** The keys below this one, by level, deepest first. A session with two owners goes below both. */
function findOwned(
  sessions: { sessionKey: string; owner?: SessionOwnerFields }[],
  ownerKey: string,
): string[][] {
  const links = sessions.flatMap(({ sessionKey, owner }) =>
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
