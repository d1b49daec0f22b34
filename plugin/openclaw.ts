/**
 * All that we take from OpenClaw's own modules. Some are private or deprecated, and any release may
 * drop them, so each part is loaded by itself: one that is missing costs only its feature.
 */
import { existsSync, realpathSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { errorMessage } from "../platform/errors.ts";
import type { GatewayConfig } from "./host.ts";

type Session = { sessionKey: string; agentId?: string };

/** What core remembers of an ACP session. */
export type AcpEntry = { mode?: string; runtimeOptions?: Record<string, unknown> };

/** Where a conversation on a channel is. */
export type Address = { channel?: string; to?: string; accountId?: string; threadId?: unknown };

export type Parts = {
  registerAcpRuntimeBackend: (backend: { id: string; runtime: object }) => void;
  unregisterAcpRuntimeBackend: (id: string) => void;
  getAcpRuntimeBackend: (id: string) => { runtime: object } | null;
  tryDispatchAcpReplyHook: (...args: unknown[]) => Promise<unknown>;
  readAcpSessionEntry: (session: Session) => { acp?: AcpEntry; storeReadFailed?: boolean } | null;
  getAcpSessionManager: () => { stopping?: boolean; closeSession?: (session: Session) => unknown };
  "testing.resetAcpSessionManagerForTests": () => void;
  getPluginRuntimeGatewayRequestScope: () =>
    { pluginRegistry?: { services: { service: { id: string } }[] } } | undefined;
  deliveryContextFromSession: (row: object) => Address | undefined;
  sendDurableMessageBatch: (
    batch: object,
  ) => Promise<{ status: string; error?: Error & { queueCustody?: string } }>;
  callGatewayTool: (
    method: string,
    options: object,
    params: object,
    extra?: object,
  ) => Promise<unknown>;
  resolveApprovalOverGateway: (
    resolution: { cfg: GatewayConfig } & Record<string, unknown>,
  ) => Promise<unknown>;
  redactSensitiveText: (text: string, options: { mode: "tools" }) => string;
  resolveStateDir: () => string;
};

const SDK = "openclaw/plugin-sdk";
const NO_SESSIONS = "no ACP session can run";
const NO_RESTART =
  "turns fail after a restart by SIGUSR2, until the Gateway is stopped and started";

/** Each part's module, and what follows if it is missing. */
const SOURCES: Record<keyof Parts, [module: string, loss: string]> = {
  registerAcpRuntimeBackend: ["acp-runtime", NO_SESSIONS],
  unregisterAcpRuntimeBackend: ["acp-runtime", NO_SESSIONS],
  getAcpRuntimeBackend: ["acp-runtime", NO_SESSIONS],
  tryDispatchAcpReplyHook: ["acp-runtime", "no message reaches an ACP session"],
  readAcpSessionEntry: [
    "acp-runtime",
    "no session is pruned, and /acp reset-options can be missed after a restart",
  ],
  getAcpSessionManager: [
    "acp-runtime",
    `/acp close waits for a pending approval, and ${NO_RESTART}`,
  ],
  "testing.resetAcpSessionManagerForTests": ["acp-runtime", NO_RESTART],
  getPluginRuntimeGatewayRequestScope: [
    "plugin-runtime",
    "a reload of this plugin cuts the turns of spawned children",
  ],
  deliveryContextFromSession: [
    "session-store-runtime",
    "notices wait for the next reply, and approvals do not go to the session's own chat",
  ],
  sendDurableMessageBatch: ["channel-outbound", "notices on a channel wait for the next reply"],
  callGatewayTool: [
    "agent-harness-runtime",
    "nobody is asked for approvals, and notices in webchat wait for the next reply",
  ],
  resolveApprovalOverGateway: [
    "approval-gateway-runtime",
    "an approval that is no longer needed stays until it expires",
  ],
  redactSensitiveText: ["logging-core", "nobody is asked for approvals"],
  resolveStateDir: ["state-paths", "the commands do not know a configured stateDir"],
};

/** Rejects with a message that names the part, and what is lost with it. */
export async function loadPart<Name extends keyof Parts>(name: Name): Promise<Parts[Name]> {
  const [module, loss] = SOURCES[name];
  const exports: unknown = await import(`${SDK}/${module}`).catch(() => undefined);
  const part = name.split(".").reduce((from, key) => Reflect.get(Object(from), key), exports);
  if (typeof part === "function") return part as Parts[Name];
  throw new Error(
    `This OpenClaw has no ${name} in ${SDK}/${module}, so ${loss}. Update acpx-lifecycle.`,
  );
}

/** For a feature that can be done without. `findMissingParts` reports it. */
export function tryPart<Name extends keyof Parts>(name: Name): Promise<Parts[Name] | undefined> {
  return loadPart(name).catch(() => undefined);
}

/** Resolves to a sentence on each. */
export async function findMissingParts(): Promise<string[]> {
  const missing: string[] = [];
  for (const name of Object.keys(SOURCES) as (keyof Parts)[]) {
    await loadPart(name).catch((error: unknown) => missing.push(errorMessage(error)));
  }
  return missing;
}

/** A restart by SIGUSR2 keeps core's manager of ACP sessions, which then aborts every turn. */
export async function reviveSessionManager(): Promise<void> {
  const manager = (await tryPart("getAcpSessionManager"))?.();
  if (manager?.stopping) (await tryPart("testing.resetAcpSessionManagerForTests"))?.();
}

/** Core queues a close behind the running turn, and tells the backend only then. Resolves to the means to stop. */
export async function watchCloses(onClose: (sessionKey: string) => void): Promise<() => void> {
  const manager = (await tryPart("getAcpSessionManager"))?.() ?? {};
  const { closeSession } = manager;
  manager.closeSession &&= (session) => {
    onClose(session.sessionKey);
    return closeSession?.call(manager, session);
  };
  return () => void (manager.closeSession = closeSession);
}

/** Call it as the service starts. A reload waits for any call that is pending on what it gives. */
export async function findOwnService<Service>(id: string): Promise<Service | undefined> {
  const scope = (await tryPart("getPluginRuntimeGatewayRequestScope"))?.();
  return scope?.pluginRegistry?.services.find(({ service }) => service.id === id)
    ?.service as Service;
}

/** The script of one of OpenClaw's own MCP servers. */
export function findBridgeScript(script: string): string {
  const path = fileURLToPath(
    new URL(`../mcp/${script}`, import.meta.resolve(`${SDK}/acp-runtime`)),
  );
  // Started through a link, the script takes itself for a library, and serves nothing.
  if (existsSync(path)) return realpathSync(path);
  throw new Error(`This OpenClaw has no MCP bridge at ${path}, so agents do not get its tools.`);
}
