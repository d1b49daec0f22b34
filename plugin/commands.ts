import { resolveStateDir } from "openclaw/plugin-sdk/state-paths";
import { readStateOptions } from "./config.ts";
import type { PluginApi } from "./host.ts";
import { COMMAND, PLUGIN_ID } from "./names.ts";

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
      addCommands(program.command(DESCRIPTOR.name).description(DESCRIPTOR.description), {
        command: COMMAND,
        readHostOptions: () =>
          readStateOptions(api.pluginConfig, { stateDir: resolveStateDir(), workspaceDir }),
      });
    },
    { descriptors: [DESCRIPTOR] },
  );
}
