import type { SessionRow } from "./owner.ts";
import { parseSessionKey } from "./session-key.ts";
import { normalizeAgentId, trimToUndefined } from "./text.ts";

/**
 * A session as the access rule sees it. `agentIds` is empty when nothing names its agent, and has
 * two entries when its key and its `agentId` disagree.
 */
export type Party = { key: string; isBare: boolean; agentIds: string[] };

/** Keys keep their case: folding it would merge sessions that a store keeps apart. */
export function identify(sessionKey: unknown, statedAgentId: unknown): Party | undefined {
  const key = trimToUndefined(sessionKey);
  if (key === undefined) return undefined;
  const keyAgentId = parseSessionKey(key)?.agentId;
  const named = [keyAgentId, normalizeAgentId(statedAgentId)].filter((id) => id !== undefined);
  return { key, isBare: keyAgentId === undefined, agentIds: [...new Set(named)] };
}

export function isSameSession(requester: Party, target: Party): boolean {
  if (requester.key !== target.key) return false;
  // Each agent can have a session of its own under one bare key, such as "global".
  return !requester.isBare || crossAgentPairs(requester, target).length === 0;
}

export function isOwner(requester: Party, row: SessionRow): boolean {
  const owners = [row.ownerSessionKey, row.spawnedBy, row.parentSessionKey];
  return owners.some((owner) => trimToUndefined(owner) === requester.key);
}

/** Every reading of the two sessions under which they belong to different agents. */
export function crossAgentPairs(requester: Party, target: Party): [from: string, to: string][] {
  return requester.agentIds.flatMap((from) =>
    target.agentIds.filter((to) => to !== from).map((to): [string, string] => [from, to]),
  );
}
