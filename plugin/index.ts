import { registerCommands } from "./commands.ts";
import type { PluginApi } from "./host.ts";
import { registerMethods } from "./methods.ts";
import { CONFIG_PATH, PLUGIN_ID } from "./names.ts";
import { setPackageRoot } from "./package-root.ts";
import { LifecycleService } from "./service.ts";

export const id = PLUGIN_ID;
export const name = "ACPX lifecycle";

/** OpenClaw calls this several times, and in its CLI too, so every effect is in a service. */
export function register(api: PluginApi): void {
  setPackageRoot(api.rootDir);
  const service = new LifecycleService(api);
  api.registerService({
    id,
    start: (context) => service.start(context),
    stop: () => service.stop(),
    waitFor: (turn) => turn,
  });
  // A change to our config reloads no plugin. It restarts only this second service, which passes it on.
  api.registerReload({ hotPrefixes: [CONFIG_PATH] });
  api.registerService({
    id: `${id}-config`,
    reload: { configPrefixes: [CONFIG_PATH] },
    start: ({ config }) => service.applyConfig(config),
  });

  api.on("gateway_start", () => service.checkBackend());
  // Without this hook, a message to an ACP session goes to the default model. The hook of any other
  // copy of this plugin would be preferred, and be cut off by every plugin's reload.
  if (api.registrationMode === "full") {
    api.on("reply_dispatch", (...args) => service.dispatch(...args), {
      eligibleDispatchKinds: ["acp"],
    });
  }
  registerMethods(api, () => service.current());
  registerCommands(api);
}
