/** Wires a controller to the Gateway. */
import { commandsOf, createController } from "../controller/index.ts";
import { settlesWithin, type LifecycleEvent } from "../leases/internal.ts";
import { inspectState } from "../operator/index.ts";
import type { Command } from "../platform/types.ts";
import { Approvals } from "./approvals.ts";
import { createBackend, handleFor } from "./backend.ts";
import { openChat } from "./chat.ts";
import { STOP_LIMIT_MS } from "./config.ts";
import { loadCoreSessions } from "./core-sessions.ts";
import { publishEvent } from "./events.ts";
import { TreeHealth } from "./health.ts";
import type {
  FindGatewayRow,
  GatewayConfig,
  Logger,
  PluginApi,
  Service,
  ServiceContext,
} from "./host.ts";
import { Labels } from "./labels.ts";
import { Launches } from "./launches.ts";
import { LiveConfig } from "./live-config.ts";
import type { Sessions } from "./methods.ts";
import { BACKEND_ID, COMMAND, CONFLICT, PLUGIN_ID } from "./names.ts";
import {
  findMissingParts,
  findOwnService,
  loadPart,
  reviveSessionManager,
  watchCloses,
} from "./openclaw.ts";
import { Outbox } from "./outbox.ts";
import { catchUp, reapAfterReload, reopenSessions } from "./restart.ts";

const RELEASED = "The conversation goes on at your next message.";

export type Running = Sessions & {
  logger: Logger;
  isBackend(): boolean;
  applyConfig(config: GatewayConfig): Promise<void>;
  stop(): Promise<void>;
};

export async function startRunning(api: PluginApi, context: ServiceContext): Promise<Running> {
  const { config, logger } = context;
  const register = await loadPart("registerAcpRuntimeBackend");
  const unregister = await loadPart("unregisterAcpRuntimeBackend");
  const findBackend = await loadPart("getAcpRuntimeBackend");
  if (config.plugins?.entries?.acpx?.enabled || findBackend(BACKEND_ID)) throw new Error(CONFLICT);
  await reviveSessionManager();

  const log = (message: string): void => logger.warn(`acpx-lifecycle: ${message}`);
  const live = new LiveConfig(context);
  const { stateDir } = live.current.options;
  const readConfig = (): GatewayConfig => api.runtime.config?.current() ?? config;
  const findRow: FindGatewayRow = (session) => api.runtime.agent.session.getSessionEntry(session);
  const commandOf = (agent: string): Command => commandsOf(live.current.options)(agent);
  const chat = openChat(findRow, readConfig);
  const core = await loadCoreSessions();
  const approvals = new Approvals({ chat, readConfig, log, isOn: () => live.current.asks });
  const launches = new Launches({
    ...{ stateDir: context.stateDir, commandOf, approvals },
    readOwnConfig: () => live.current,
    readConfigs: () => [config, readConfig()],
  });
  const health = new TreeHealth(
    context.serviceHealth,
    async () => (await inspectState({ stateDir, maxRecords: 0, cpuWatchMs: 0 })).trees,
  );
  function onEvent(event: LifecycleEvent): void {
    health.note(event);
    const { sessionKey = "" } = event;
    if (event.type === "output") outbox.addOutput(sessionKey, event.text);
    if (event.type === "jobs-stopped") {
      outbox.addNote(sessionKey, `${event.reason.replace(/^t/, "T")}. ${RELEASED}`);
      outbox.postSoon(sessionKey);
    }
    if (event.type === "command-stopped") {
      outbox.addNote(sessionKey, `Among the agent's commands, ${event.reason}. The agent goes on.`);
      outbox.postSoon(sessionKey);
    }
    publishEvent(context, event);
  }
  const parts = await createController(
    { ...live.current.options, onEvent },
    { prepareLaunch: (launch) => launches.prepare(launch), isInUse: core.isInUse },
  );
  const { controller, state } = parts;
  const outbox = new Outbox(state.owners, chat, log);
  const labels = new Labels(state.owners, findRow, context);

  // A reload gives `start` five seconds, so what takes longer goes on beside it.
  const logFailure = (error: unknown): void =>
    logger.error(
      `acpx-lifecycle: the start-up reap failed (${String(error)}). Run "${COMMAND} reap".`,
    );
  const reloaded = reapAfterReload(controller, state).catch(logFailure);
  const reaped = controller.reapStartupOrphans().catch(logFailure);
  const stopping = new AbortController();
  void Promise.all([reaped, reloaded])
    .then(() => catchUp({ state, chat, outbox }, stopping.signal))
    .catch((error: unknown) => log(`users could not be told of the restart: ${String(error)}`));
  reopenSessions(parts, core, stopping.signal).catch((error: unknown) =>
    log(`sessions that the Gateway still has could not be reopened: ${String(error)}`),
  );

  const service = await findOwnService<Service>(PLUGIN_ID);
  const backend = createBackend(parts, {
    ...{ outbox, labels, core, reaped, commandOf, log, findRow },
    readWarnings: async () => [...live.warnings, ...(await missing)],
    delayReloads: async (turn) => service?.waitFor?.(turn),
  });
  // A close would wait for a pending approval, which its user no longer means to answer.
  const stopWatching = await watchCloses((sessionKey) => {
    if (approvals.isPendingFor(sessionKey))
      controller.cancelTurn(handleFor(sessionKey)).catch(() => undefined);
  });
  register({ id: BACKEND_ID, runtime: backend });
  const isBackend = (): boolean => findBackend(BACKEND_ID)?.runtime === backend;
  const missing = findMissingParts();
  void missing.then((sentences) => sentences.forEach(log));

  return {
    ...{ controller, logger, isBackend },
    state: { stateDir, onEvent },
    applyConfig: (next) =>
      live.apply(next, (options) => parts.replaceOptions({ ...options, onEvent })),
    async stop() {
      stopping.abort();
      health.stop();
      labels.stop();
      stopWatching();
      if (isBackend()) unregister(BACKEND_ID);
      const stopped = Promise.all([
        controller.shutdown().finally(() => outbox.stop()),
        reaped,
        launches.stop(),
      ]);
      if (await settlesWithin(stopped, STOP_LIMIT_MS)) await stopped;
      else log(`some agents are still being stopped. "${COMMAND} ps" shows them.`);
    },
  };
}
