import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import {
  getAcpRuntimeBackend,
  registerAcpRuntimeBackend,
  unregisterAcpRuntimeBackend,
} from "openclaw/plugin-sdk/acp-runtime-backend";
import {
  commandsOf,
  createController,
  type AdjustableOptions,
  type LifecycleController,
} from "../controller/index.ts";
import { openStateDir, settlesWithin, type LifecycleEvent } from "../leases/internal.ts";
import { inspectState } from "../operator/index.ts";
import { createBackend, type Backend } from "./backend.ts";
import { openChat } from "./chat.ts";
import { readConfig, readLimits, STOP_LIMIT_MS } from "./config.ts";
import { publishEvent } from "./events.ts";
import { TreeHealth } from "./health.ts";
import type { FindGatewayRow, GatewayConfig, PluginApi, ServiceContext } from "./host.ts";
import { Launches } from "./launches.ts";
import type { Sessions } from "./methods.ts";
import { BACKEND_ID, COMMAND, PLUGIN_ID } from "./names.ts";
import { Outbox } from "./outbox.ts";
import { catchUp } from "./restart.ts";

const CONFLICT =
  'acpx-lifecycle is standing by: the official acpx plugin is enabled, and only one can be the backend "acpx". ' +
  'Run "openclaw config set plugins.entries.acpx.enabled false", then restart the Gateway.';
const RELEASED = "The conversation goes on at your next message.";
const RELOAD_ROUNDS = 30;
const NOT_RUNNING = "acpx-lifecycle is starting or stopping. Try again in a moment.";

type Running = Sessions & {
  context: ServiceContext;
  health: TreeHealth;
  limits: AdjustableOptions;
  backend: Backend;
  reaped: Promise<unknown>;
  launches: Launches;
  outbox: Outbox;
  stopping: AbortController;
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
    const { context, controller, backend, reaped, health, launches, outbox, stopping } =
      this.#running;
    this.#running = undefined;
    stopping.abort();
    health.stop();
    if (isRegistered(backend)) unregisterAcpRuntimeBackend(BACKEND_ID);

    const stopped = Promise.all([
      controller.shutdown().finally(() => outbox.stop()),
      reaped,
      launches.stop(),
    ]);
    if (await settlesWithin(stopped, STOP_LIMIT_MS)) await stopped;
    else
      context.logger.warn(
        `acpx-lifecycle: some agents are still being stopped. "${COMMAND} ps" shows them.`,
      );
  }

  async applyLimits({ plugins }: GatewayConfig): Promise<void> {
    const running = this.#running;
    if (!running) return;
    const limits = readLimits(plugins?.entries?.[PLUGIN_ID]?.config);
    if (isDeepStrictEqual(limits, running.limits)) return;
    await running.controller.configure(limits);
    running.limits = limits;
    running.context.logger.info(`acpx-lifecycle: the limits are now ${JSON.stringify(limits)}`);
  }

  /** Throws the reason if nothing is running. */
  current(): Sessions {
    if (!this.#running)
      throw this.#failure instanceof Error ? this.#failure : new Error(NOT_RUNNING);
    if (!isRegistered(this.#running.backend)) throw new Error(CONFLICT);
    return this.#running;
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
    const { options, rules, warnings } = readConfig(this.#api.pluginConfig, context);
    const log = (message: string): void => logger.warn(`acpx-lifecycle: ${message}`);
    warnings.forEach(log);

    const { stateDir } = options;
    const health = new TreeHealth(
      context.serviceHealth,
      async () => (await inspectState({ stateDir, maxRecords: 0 })).trees,
    );
    const onEvent = (event: LifecycleEvent): void => {
      health.note(event);
      const { sessionKey = "" } = event;
      if (event.type === "output") outbox.addOutput(sessionKey, event.text);
      if (event.type === "jobs-stopped") {
        outbox.addNote(sessionKey, `${event.reason.replace(/^t/, "T")}. ${RELEASED}`);
        outbox.postSoon(sessionKey);
      }
      publishEvent(context, event);
    };
    const commandOf = commandsOf(options);
    const launches = new Launches({
      ...{ stateDir: context.stateDir, rules, commandOf },
      readConfigs: () => [config, this.#api.runtime.config?.current() ?? {}],
    });
    const { controller, state } = await createController(
      { ...options, onEvent },
      { prepareLaunch: (launch) => launches.prepare(launch) },
    );
    const findRow: FindGatewayRow = (session) =>
      this.#api.runtime.agent.session.getSessionEntry(session);
    const chat = openChat(findRow, () => this.#api.runtime.config?.current() ?? config);
    const outbox = new Outbox(state.owners, chat, log);
    // A reload gives `start` five seconds, so it is sessions that wait for the reap.
    const logFailure = (error: unknown): void =>
      logger.error(
        `acpx-lifecycle: the start-up reap failed (${String(error)}). Run "${COMMAND} reap".`,
      );
    const reloaded = reapAfterReload(controller, stateDir).catch(logFailure);
    const reaped = controller.reapStartupOrphans().catch(logFailure);
    const stopping = new AbortController();
    void Promise.all([reaped, reloaded])
      .then(() => catchUp({ state, chat, outbox }, stopping.signal))
      .catch((error: unknown) => log(`users could not be told of the restart: ${String(error)}`));
    const services = { state, outbox, reaped, warnings, commandOf, log, findRow };
    const backend = createBackend(controller, services);
    registerAcpRuntimeBackend({ id: BACKEND_ID, runtime: backend });
    const parts = { context, controller, backend, reaped, health, launches, outbox, stopping };
    return { ...parts, state: { stateDir, onEvent }, limits: readLimits(options) };
  }
}

/** After a reload, the last controller may still be stopping trees. This reaps those that it gives up on. */
async function reapAfterReload(controller: LifecycleController, stateDir: string): Promise<void> {
  const { leases } = openStateDir(stateDir);
  const findLeaving = async (): Promise<string[]> =>
    (await leases.unfinished())
      .filter(
        ({ host, state, abandonedAt }) =>
          host?.pid === process.pid && state === "closing" && !abandonedAt,
      )
      .map(({ leaseId }) => leaseId);
  const leaving = await findLeaving();
  if (leaving.length === 0) return;
  for (let round = 0; round < RELOAD_ROUNDS; round++) {
    await setTimeout(1000, undefined, { ref: false });
    if (!(await findLeaving()).some((leaseId) => leaving.includes(leaseId))) break;
  }
  await controller.reapStartupOrphans();
}

function isRegistered(backend: Backend): boolean {
  return getAcpRuntimeBackend(BACKEND_ID)?.runtime === backend;
}
