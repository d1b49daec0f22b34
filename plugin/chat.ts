/** Posts to the conversation that a session belongs to, outside any turn. */
import { AsyncLocalStorage } from "node:async_hooks";
import type { FindGatewayRow, GatewayConfig } from "./host.ts";

const INJECT_LIMIT_MS = 30_000;
const MOST_ANCESTORS = 8;

/** With no `channel`, the conversation is in webchat. */
type Route = { sessionKey: string; channel?: object };

export type Chat = {
  /** Whether its conversation is on a channel, which may send a message again after a restart. */
  isOnChannel(sessionKey: string): Promise<boolean>;
  /** Rejects if there is no route, or the message was not taken. */
  post(sessionKey: string, text: string): Promise<void>;
};

/** Call it as the service starts. OpenClaw's modules are large, so each is loaded when it is first needed. */
export function openChat(findRow: FindGatewayRow, readConfig: () => GatewayConfig): Chat {
  // A child's events come in the context of the tool that spawned it, where a Gateway call is refused.
  const asService = AsyncLocalStorage.snapshot();

  /** A child that has no conversation of its own has its parent's. */
  async function findRoute(sessionKey: string, depth = 0): Promise<Route> {
    const { deliveryContextFromSession } =
      await import("openclaw/plugin-sdk/session-store-runtime");
    const row = findRow({ sessionKey, agentId: agentIdOf(sessionKey) });
    if (!row) throw new Error(`The Gateway has no session "${sessionKey}".`);
    const channel = deliveryContextFromSession(row);
    if (channel?.to) return { sessionKey, channel };
    const parentKey = row.spawnedBy ?? row.parentSessionKey;
    return parentKey && depth < MOST_ANCESTORS ? findRoute(parentKey, depth + 1) : { sessionKey };
  }

  async function post(from: string, given: string): Promise<void> {
    const { sessionKey, channel } = await findRoute(from);
    const text = sessionKey === from ? given : `(From ${from}:)\n${given}`;
    if (!channel) {
      const { callGatewayTool } = await import("openclaw/plugin-sdk/agent-harness-runtime");
      await callGatewayTool(
        "chat.inject",
        { timeoutMs: INJECT_LIMIT_MS },
        { sessionKey, message: text },
      );
      return;
    }
    const { sendDurableMessageBatch } = await import("openclaw/plugin-sdk/channel-outbound");
    const mirror = { sessionKey, agentId: agentIdOf(sessionKey), text };
    const batch = { ...channel, cfg: readConfig(), payloads: [{ text }], mirror };
    const { status, error } = await sendDurableMessageBatch(batch);
    // OpenClaw tries again by itself for as long as it holds a message.
    if (status === "failed" && error?.queueCustody !== "held") throw error ?? new Error(status);
  }

  return {
    isOnChannel: (sessionKey) => findRoute(sessionKey).then(({ channel }) => !!channel),
    post: (sessionKey, text) => asService(post, sessionKey, text),
  };
}

function agentIdOf(sessionKey: string): string | undefined {
  return /^agent:([^:]+):/.exec(sessionKey)?.[1];
}
