import { tryDispatchAcpReplyHook } from "openclaw/plugin-sdk/acp-runtime-backend";
import type { PluginApi } from "./host.ts";
import { registerMethods } from "./methods.ts";
import { LifecycleService } from "./service.ts";

export const id = "acpx-lifecycle";
export const name = "ACPX lifecycle";

/** OpenClaw calls this several times, and in its CLI too, so every effect is in the service. */
export function register(api: PluginApi): void {
  const service = new LifecycleService(api);
  api.registerService({
    id,
    start: (context) => service.start(context),
    stop: () => service.stop(),
  });
  api.on("gateway_start", () => service.checkBackend());
  // Without this hook, a message to an ACP session goes to the default model.
  api.on("reply_dispatch", tryDispatchAcpReplyHook, { eligibleDispatchKinds: ["acp"] });
  registerMethods(api, () => service.controller());
}
