import { registerCommands } from "./commands.ts";
import { LIMIT_PATHS } from "./config.ts";
import { dispatchWhenStarted } from "./dispatch.ts";
import type { PluginApi } from "./host.ts";
import { registerMethods } from "./methods.ts";
import { PLUGIN_ID } from "./names.ts";
import { LifecycleService } from "./service.ts";

export const id = PLUGIN_ID;
export const name = "ACPX lifecycle";

/** OpenClaw calls this several times, and in its CLI too, so every effect is in a service. */
export function register(api: PluginApi): void {
  const service = new LifecycleService(api);
  api.registerService({
    id,
    start: (context) => service.start(context),
    stop: () => service.stop(),
  });
  // A change to a limit reloads no plugin. It restarts only this second service, which passes it on.
  api.registerReload({ hotPrefixes: LIMIT_PATHS });
  api.registerService({
    id: `${id}-limits`,
    reload: { configPrefixes: LIMIT_PATHS },
    start: ({ config }) => service.applyLimits(config),
  });

  api.on("gateway_start", () => service.checkBackend());
  // Without this hook, a message to an ACP session goes to the default model.
  api.on("reply_dispatch", dispatchWhenStarted, { eligibleDispatchKinds: ["acp"] });
  registerMethods(api, () => service.current());
  registerCommands(api);
}
