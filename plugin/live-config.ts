import { isDeepStrictEqual } from "node:util";
import type { ControllerOptions } from "../controller/index.ts";
import { errorMessage } from "../platform/errors.ts";
import { readConfig, type PluginConfig } from "./config.ts";
import type { GatewayConfig, ServiceContext } from "./host.ts";
import { COMMAND, PLUGIN_ID } from "./names.ts";

/** The plugin's config, as a running Gateway obeys it. A change that cannot be applied changes nothing. */
export class LiveConfig {
  #current: PluginConfig;
  #lastSeen: unknown;
  #problem: string | undefined;
  readonly #context: ServiceContext;

  constructor(context: ServiceContext) {
    this.#context = context;
    this.#lastSeen = ownPartOf(context.config);
    this.#current = readConfig(this.#lastSeen, context);
    this.#logWarnings([]);
  }

  get current(): PluginConfig {
    return this.#current;
  }

  get warnings(): string[] {
    return [...this.#current.warnings, this.#problem ?? []].flat();
  }

  async apply(
    config: GatewayConfig,
    giveToController: (options: ControllerOptions) => Promise<void>,
  ): Promise<void> {
    if (isDeepStrictEqual(ownPartOf(config), this.#lastSeen)) return;
    this.#lastSeen = ownPartOf(config);
    const { stateDir, olderStateDirs } = this.#current.options;
    const before = this.warnings;
    try {
      const next = readConfig(this.#lastSeen, { ...this.#context, config });
      const options = { ...next.options, stateDir, olderStateDirs };
      await giveToController(options);
      this.#current = { ...next, options };
      this.#problem = next.options.stateDir === stateDir ? undefined : needsRestart(stateDir);
      this.#context.logger.info("acpx-lifecycle: the new config is applied");
    } catch (error) {
      this.#problem = `The new config is not applied, and the last one still holds. ${errorMessage(error)}`;
    }
    this.#logWarnings(before);
  }

  #logWarnings(known: string[]): void {
    for (const warning of this.warnings.filter((each) => !known.includes(each))) {
      this.#context.logger.warn(`acpx-lifecycle: ${warning}`);
    }
  }
}

function ownPartOf({ plugins }: GatewayConfig): unknown {
  return plugins?.entries?.[PLUGIN_ID]?.config;
}

function needsRestart(stateDir: string): string {
  return (
    `"stateDir" has changed, which needs a restart of the Gateway. Until then its sessions are in ${stateDir}, ` +
    `and "${COMMAND}" needs that as --state-dir. To keep them, move that folder while the Gateway is stopped.`
  );
}
