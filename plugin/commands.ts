import { loadCoreSessions } from "./core-sessions.ts";
import type { PluginApi } from "./host.ts";
import { COMMAND, PLUGIN_ID } from "./names.ts";
import { tryPart } from "./openclaw.ts";

const DESCRIPTOR = {
  name: PLUGIN_ID,
  description: "See, stop and explain the processes of ACP sessions",
  hasSubcommands: true,
};

/** They run in a process of their own, on the state directory, and need no Gateway. */
export function registerCommands(api: PluginApi): void {
  api.registerCli(
    async ({ program, workspaceDir }) => {
      // Loaded only here, since it takes charge of stdout.
      const { addCommands } = await import("../cli/commands.ts");
      const { readStateOptions } = await import("./config.ts");
      const findStateDir = await tryPart("resolveStateDir");
      addCommands(program.command(DESCRIPTOR.name).description(DESCRIPTOR.description), {
        command: COMMAND,
        readHostOptions:
          findStateDir &&
          (() => readStateOptions(api.pluginConfig, { stateDir: findStateDir(), workspaceDir })),
        loadIsInUse: async () => (await loadCoreSessions()).isInUse,
      });
    },
    { descriptors: [DESCRIPTOR] },
  );
}
