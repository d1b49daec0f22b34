import { parseSessionKey } from "./session-key.ts";
import { normalizeAgentId, trimToUndefined } from "./text.ts";

/** What the access rule reads of a session. A blank or `null` field counts as absent. */
export type SessionRow = {
  key: string;
  agentId?: string | null | undefined;
  ownerSessionKey?: string | null | undefined;
  spawnedBy?: string | null | undefined;
  parentSessionKey?: string | null | undefined;
};

export type SessionOwnerFields = {
  agentId?: string;
  ownerSessionKey?: string;
  spawnedBy?: string;
  parentSessionKey?: string;
};

/** The ownership fields to store on a row, whoever writes it. Unknown fields are left out. */
export function normalizeSessionOwner(row: SessionRow): SessionOwnerFields {
  const agentId = normalizeAgentId(row.agentId) ?? parseSessionKey(row.key)?.agentId;
  const spawnedBy = trimToUndefined(row.spawnedBy);
  const parentSessionKey = trimToUndefined(row.parentSessionKey);
  const ownerSessionKey = trimToUndefined(row.ownerSessionKey) ?? spawnedBy ?? parentSessionKey;
  return {
    ...(agentId !== undefined && { agentId }),
    ...(ownerSessionKey !== undefined && { ownerSessionKey }),
    ...(spawnedBy !== undefined && { spawnedBy }),
    ...(parentSessionKey !== undefined && { parentSessionKey }),
  };
}
