/** What core remembers of its ACP sessions. */
import { agentIdOf } from "./names.ts";
import { tryPart, type AcpEntry } from "./openclaw.ts";

export type CoreSessions = {
  /** Null if core has no such session, and undefined if that cannot be told. */
  find: (sessionKey: string) => AcpEntry | null | undefined;
  /** Whether core may go on with the session. It keeps the entry of a one-shot run that is over. */
  isInUse: (sessionKey: string) => boolean;
};

export async function loadCoreSessions(): Promise<CoreSessions> {
  const read = await tryPart("readAcpSessionEntry");
  function find(sessionKey: string): AcpEntry | null | undefined {
    const agentId = agentIdOf(sessionKey);
    if (agentId === undefined) return null;
    try {
      const entry = read?.({ sessionKey, agentId });
      return entry === undefined || entry?.storeReadFailed ? undefined : (entry?.acp ?? null);
    } catch {
      return undefined;
    }
  }
  function isInUse(sessionKey: string): boolean {
    const entry = find(sessionKey);
    return entry === undefined || entry?.mode === "persistent";
  }
  return { find, isInUse };
}
