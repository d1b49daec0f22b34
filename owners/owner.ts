import type { Emit } from "../leases/internal.ts";
import { normalizeSessionOwner, type SessionOwnerFields } from "../visibility/index.ts";
import type { AcpSessionOwner, OwnerStore } from "./owner-store.ts";

const FIELDS = ["agentId", "ownerSessionKey", "spawnedBy", "parentSessionKey"] as const;

/** A request named another owner than the one that the session has. */
export class SessionOwnerError extends Error {
  override readonly name = "SessionOwnerError";
}

/** The owner to store for a session. Throws if the request contradicts the one that it has. */
export function resolveOwner(
  { owners, emit }: { owners: OwnerStore; emit: Emit },
  gatewayInstanceId: string,
  sessionKey: string,
  request: SessionOwnerFields & { agent: string },
): AcpSessionOwner {
  const wanted = normalizeSessionOwner({ ...request, key: sessionKey });
  const stored = owners.find(sessionKey)?.owner;
  if (!stored) {
    const defaults = { ownerSessionKey: sessionKey, agentId: request.agent.trim().toLowerCase() };
    const origin = { backend: "acpx", gatewayInstanceId, createdAt: Date.now() } as const;
    return { sessionKey, ...defaults, ...wanted, ...origin };
  }

  const changed = FIELDS.find((field) => request[field]?.trim() && wanted[field] !== stored[field]);
  if (!changed) return stored;
  const reason =
    `Session "${sessionKey}" already has an owner, with a different ${changed}. ` +
    "Leave the owner fields out to reopen it, or use a new session key.";
  emit({ type: "refused", sessionKey, reason });
  throw new SessionOwnerError(reason);
}
