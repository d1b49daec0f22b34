import type { SessionState } from "../conversations/index.ts";
import { combineReports, isCleared, settlesWithin } from "../leases/internal.ts";
import type { CleanupReport } from "../leases/internal.ts";
import type { SessionOwnerFields } from "../visibility/index.ts";
import type { Registry } from "./registry.ts";
import type { Session } from "./session.ts";

export type OwnedCloseReport = CleanupReport & {
  /** The sessions that were closed, deepest first. */
  sessionKeys: string[];
};

type Link = { sessionKey: string; owner?: SessionOwnerFields };

/** The head start that deeper sessions get, over all levels together. */
const HEAD_START_MS = 500;

/** Goes on until none is open, since a session can open another while it is being closed. */
export async function closeOwned(
  { owners, records }: SessionState,
  registry: Registry,
  ownerKey: string,
  reason: string | undefined,
): Promise<OwnedCloseReport> {
  const sessionKeys = new Set<string>();
  const failedKeys = new Set<string>();
  const closes: Promise<CleanupReport>[] = [];

  /** One-shot runs share a key, so it can have several sessions. */
  function closeKey(key: string): void {
    if (registry.isShutDown || failedKeys.has(key)) return;
    const sessions = new Set(
      registry.all.filter((each) => each.conversation.key === key && each.isOpen),
    );
    for (const recordId of [key, owners.find(key)?.recordId ?? key]) {
      if (records.find(recordId)?.closed !== false) continue;
      sessions.add(registry.sessionOf({ key, recordId, isOneShot: recordId !== key }));
    }
    if (sessions.size > 0) sessionKeys.add(key);
    closes.push(...[...sessions].map(close));
  }

  async function close(session: Session): Promise<CleanupReport> {
    const { key, isOneShot } = session.conversation;
    const report = await session.close({ name: { key, isOneShot }, kind: "release", reason });
    if (report.problem ?? !report.trees.every(isCleared)) failedKeys.add(key);
    return report;
  }

  let reports: CleanupReport[] = [];
  for (;;) {
    // A session that is opened while the stored owners are read is in the registry before or after.
    const links = [...linksInUse(registry), ...(await owners.all()), ...linksInUse(registry)];
    const levels = findOwned(links, ownerKey);
    for (const level of levels) {
      await settlesWithin(Promise.all(closes), HEAD_START_MS / Math.max(1, levels.length - 1));
      level.forEach(closeKey);
    }
    if (closes.length === reports.length) break;
    reports = await Promise.all(closes);
  }
  const trees = reports.flatMap((report) => report.trees);
  const problems = reports.flatMap(({ problem }) => problem ?? []);
  return { ...combineReports(trees, problems), sessionKeys: [...sessionKeys] };
}

function linksInUse(registry: Registry): Link[] {
  return registry.all.flatMap(({ conversation, requestedOwners }) =>
    requestedOwners.map((owner) => ({ sessionKey: conversation.key, owner })),
  );
}

/** The keys below this one, by level, deepest first. A session with two owners goes below both. */
function findOwned(links: Link[], ownerKey: string): string[][] {
  const pairs = links.flatMap(({ sessionKey, owner = {} }) =>
    [owner.ownerSessionKey, owner.spawnedBy, owner.parentSessionKey].map((by) => ({
      by,
      sessionKey,
    })),
  );
  const owned = Map.groupBy(pairs, ({ by }) => by);
  const depths = new Map<string, number>();
  (function visit(path: string[]): void {
    for (const { sessionKey } of owned.get(path.at(-1)) ?? []) {
      if (path.includes(sessionKey) || (depths.get(sessionKey) ?? 0) >= path.length) continue;
      depths.set(sessionKey, path.length);
      visit([...path, sessionKey]);
    }
  })([ownerKey]);
  const levels = Map.groupBy(depths.keys(), (key) => depths.get(key) ?? 0);
  return [...levels].sort(([a], [b]) => b - a).map(([, keys]) => keys);
}
