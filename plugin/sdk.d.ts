/** The Gateway supplies this module, and publishes no types for it. */
declare module "openclaw/plugin-sdk/acp-runtime-backend" {
  export function registerAcpRuntimeBackend(backend: { id: string; runtime: object }): void;
  export function unregisterAcpRuntimeBackend(id: string): void;
  export function getAcpRuntimeBackend(id: string): { runtime: object } | null;
  export function tryDispatchAcpReplyHook(...args: unknown[]): Promise<unknown>;
}

declare module "openclaw/plugin-sdk/state-paths" {
  export function resolveStateDir(): string;
}

declare module "openclaw/plugin-sdk/session-store-runtime" {
  export function deliveryContextFromSession(row: object): { to?: string } | undefined;
}

declare module "openclaw/plugin-sdk/agent-harness-runtime" {
  export function callGatewayTool(
    method: string,
    options: object,
    params: object,
  ): Promise<unknown>;
}

declare module "openclaw/plugin-sdk/channel-outbound" {
  export function sendDurableMessageBatch(
    batch: object,
  ): Promise<{ status: string; error?: Error & { queueCustody?: string } }>;
}
