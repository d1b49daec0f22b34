import { setTimeout } from "node:timers/promises";
import {
  getAcpRuntimeBackend,
  tryDispatchAcpReplyHook,
} from "openclaw/plugin-sdk/acp-runtime-backend";
import { BACKEND_ID } from "./names.ts";

const POLL_MS = 100;
const MOST_POLLS = 300;

/**
 * Hands a message to its ACP session. A Gateway starts its channels before its services, and would
 * refuse a message that came in between. The service may belong to another copy of this plugin.
 */
export async function dispatchWhenStarted(...args: unknown[]): Promise<unknown> {
  for (let polls = 0; polls < MOST_POLLS && !getAcpRuntimeBackend(BACKEND_ID); polls++) {
    await setTimeout(POLL_MS);
  }
  return tryDispatchAcpReplyHook(...args);
}
