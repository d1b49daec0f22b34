import {
  getAcpRuntimeBackend,
  registerAcpRuntimeBackend,
  unregisterAcpRuntimeBackend,
} from "openclaw/plugin-sdk/acp-runtime-backend";
import { createLifecycleController, type LifecycleController } from "../controller/index.ts";
import { settlesWithin } from "../leases/timing.ts";
import { createBackend, type Backend } from "./backend.ts";
import { readConfig, STOP_LIMIT_MS } from "./config.ts";
import type { PluginApi, ServiceContext } from "./host.ts";
import { logEvent } from "./log.ts";

/** A session stays with the backend id that opened it, so this is the official plugin's. */
const BACKEND_ID = "acpx";
const CONFLICT =
  'acpx-lifecycle is standing by: the official acpx plugin is enabled, and only one can be the backend "acpx". ' +
  'Run "openclaw config set plugins.entries.acpx.enabled false", then restart the Gateway.';
const NOT_RUNNING = "acpx-lifecycle is starting or stopping. Try again in a moment.";

type Running = {
  context: ServiceContext;
  controller: LifecycleController;
  backend: Backend;
  reaped: Promise<unknown>;
};

export class LifecycleService {
  #running: Running | undefined;
  #failure: unknown;
  readonly #api: PluginApi;

  constructor(api: PluginApi) {
    this.#api = api;
  }

  async start(context: ServiceContext): Promise<void> {
    this.#failure = undefined;
    try {
      this.#running = await this.#start(context);
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }

  async stop(): Promise<void> {
    if (!this.#running) return;
    const { context, controller, backend, reaped } = this.#running;
    this.#running = undefined;
    if (isRegistered(backend)) unregisterAcpRuntimeBackend(BACKEND_ID);

    const stopped = Promise.all([controller.shutdown(), reaped]);
    if (await settlesWithin(stopped, STOP_LIMIT_MS)) await stopped;
    else
      context.logger.warn(
        'acpx-lifecycle: some trees are still being stopped. "acpx-lifecycle ps" shows them.',
      );
  }

  /** Throws the reason if there is none. */
  controller(): LifecycleController {
    if (!this.#running)
      throw this.#failure instanceof Error ? this.#failure : new Error(NOT_RUNNING);
    if (!isRegistered(this.#running.backend)) throw new Error(CONFLICT);
    return this.#running.controller;
  }

  /** A plugin that starts later replaces a backend without a word. */
  checkBackend(): void {
    if (this.#running && !isRegistered(this.#running.backend))
      this.#running.context.logger.error(CONFLICT);
  }

  async #start(context: ServiceContext): Promise<Running> {
    const { config, logger } = context;
    if (config.plugins?.entries?.acpx?.enabled || getAcpRuntimeBackend(BACKEND_ID)) {
      throw new Error(CONFLICT);
    }
    const { options, warnings } = readConfig(this.#api.pluginConfig, context);
    for (const warning of warnings) logger.warn(`acpx-lifecycle: ${warning}`);

    const controller = await createLifecycleController({
      ...options,
      onEvent: (event) => logEvent(logger, event),
    });
    // A reload gives `start` five seconds, so it is sessions that wait for the reap.
    const reaped = controller.reapStartupOrphans().catch((error: unknown) => {
      logger.error(
        `acpx-lifecycle: the start-up reap failed (${String(error)}). Run "acpx-lifecycle reap".`,
      );
    });
    const backend = createBackend(controller, {
      reaped,
      warnings,
      findRow: (session) => this.#api.runtime.agent.session.getSessionEntry(session),
    });
    registerAcpRuntimeBackend({ id: BACKEND_ID, runtime: backend });
    return { context, controller, backend, reaped };
  }
}

function isRegistered(backend: Backend): boolean {
  return getAcpRuntimeBackend(BACKEND_ID)?.runtime === backend;
}
