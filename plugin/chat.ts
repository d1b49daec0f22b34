/** Posts to the conversation that a session belongs to, outside any turn. */
import { AsyncLocalStorage } from "node:async_hooks";
import type { FindGatewayRow, GatewayConfig } from "./host.ts";
import { agentIdOf } from "./names.ts";
import { loadPart, type Address } from "./openclaw.ts";

const INJECT_LIMIT_MS = 30_000;
const MOST_ANCESTORS = 8;
/** OpenClaw would attach a file, drop the message or reply to another. Each match gets a break after its start. */
const DIRECTIVE =
  /M(?=EDIA\s*:)|\[(?=\[\s*[a-z]+(?:_|\s*[:\]]))|!(?=\[)|NO(?=_REPLY)|HEARTBEAT(?=_OK)|(?:ANNOUNCE|REPLY)(?=_SKIP)/gi;
const INVISIBLE_BREAK = "\u2060";

/** With no `address`, the conversation is in webchat. */
type Route = { sessionKey: string; address?: Address };

export type Chat = {
  /** Undefined if its conversation is in webchat. Rejects if there is no route. */
  findAddress(sessionKey: string): Promise<Address | undefined>;
  /** Rejects if there is no route, or the message was not taken. */
  post(sessionKey: string, text: string): Promise<void>;
  /** A child's events come in the context of the tool that spawned it, where a Gateway call is refused. */
  asService: ReturnType<typeof AsyncLocalStorage.snapshot>;
};

/** Call it as the service starts. */
export function openChat(findRow: FindGatewayRow, readConfig: () => GatewayConfig): Chat {
  const asService = AsyncLocalStorage.snapshot();

  /** A child that has no conversation of its own has its parent's. */
  async function findRoute(sessionKey: string, depth = 0): Promise<Route> {
    const addressOf = await loadPart("deliveryContextFromSession");
    const row = findRow({ sessionKey, agentId: agentIdOf(sessionKey) });
    if (!row) throw new Error(`The Gateway has no session "${sessionKey}".`);
    const address = addressOf(row);
    if (address?.to) return { sessionKey, address };
    const parentKey = row.spawnedBy ?? row.parentSessionKey;
    return parentKey && depth < MOST_ANCESTORS ? findRoute(parentKey, depth + 1) : { sessionKey };
  }

  async function post(from: string, given: string): Promise<void> {
    const { sessionKey, address } = await findRoute(from);
    const text = asPlainText(sessionKey === from ? given : `(From ${from}:)\n${given}`);
    if (!address) {
      const call = await loadPart("callGatewayTool");
      await call("chat.inject", { timeoutMs: INJECT_LIMIT_MS }, { sessionKey, message: text });
      return;
    }
    const send = await loadPart("sendDurableMessageBatch");
    const mirror = { sessionKey, agentId: agentIdOf(sessionKey), text };
    const { status, error } = await send({
      ...address,
      cfg: readConfig(),
      payloads: [{ text }],
      mirror,
    });
    // OpenClaw tries again by itself for as long as it holds a message.
    if (status === "failed" && error?.queueCustody !== "held") throw error ?? new Error(status);
  }

  return {
    findAddress: (sessionKey) => findRoute(sessionKey).then(({ address }) => address),
    post: (sessionKey, text) => asService(post, sessionKey, text),
    asService,
  };
}

/** Nothing in the result can act as a directive to the Gateway. */
export function asPlainText(text: string): string {
  return text.replace(DIRECTIVE, `$&${INVISIBLE_BREAK}`);
}
