import {
  eventsOf,
  type AcpRuntimeHandle,
  type ControlledRuntime,
  type LifecycleController,
  type SessionState,
} from "../controller/index.ts";
import { describeEnforcement } from "../leases/internal.ts";
import { errorCode } from "../platform/errors.ts";
import type { Command } from "../platform/types.ts";
import { findGaps } from "../operator/index.ts";
import { ModelSetter } from "./choices.ts";
import { ensureSession, type GatewayEnsureInput, type GatewayHandle } from "./ensure.ts";
import type { FindGatewayRow } from "./host.ts";
import { Notices } from "./notices.ts";
import type { Outbox } from "./outbox.ts";
import { markCutByShutdown, noteCutTurn } from "./restart.ts";
import { describeAgent } from "./status.ts";
import { vendorOf, type Vendor } from "./vendors.ts";

/** ACPX's runtime, in the shape that OpenClaw's core calls. */
export type Backend = Omit<ControlledRuntime, "ensureSession" | "prepareFreshSession"> & {
  ensureSession(input: GatewayEnsureInput): Promise<GatewayHandle>;
  prepareFreshSession(input: {
    sessionKey: string;
    persistedHandle?: AcpRuntimeHandle;
  }): Promise<void>;
};

type BackendServices = {
  state: SessionState;
  outbox: Outbox;
  reaped: Promise<unknown>;
  warnings: string[];
  findRow: FindGatewayRow;
  commandOf: (agent: string) => Command;
  log: (message: string) => void;
};

/** `timeoutSeconds` bounds start-up and controls. Core has its own limit for turns. */
const NO_TIMEOUT = { timeoutMs: 0 };
/** How core says that it is ending a turn because the Gateway is stopping. */
const SHUTDOWN_REASON = "gateway-shutdown";
const RESTART_ABORT = "OPENCLAW_RESTART_ABORT";

export function createBackend(
  controller: LifecycleController,
  { state, outbox, reaped, warnings, findRow, commandOf, log }: BackendServices,
): Backend {
  const { runtime, containment } = controller;
  const notices = new Notices(outbox);
  let isStopping = false;
  const vendorNamed = (agent?: string): Partial<Vendor> =>
    vendorOf(agent, agent ? commandOf(agent) : []);
  const warn = (sessionKey: string, message: string): void =>
    log(`${JSON.stringify(sessionKey)}: ${message}`);
  const choices = new ModelSetter({
    runtime,
    warn,
    vendorOf: ({ sessionKey }) => vendorNamed(state.owners.find(sessionKey)?.agent),
  });
  /** A handle that is out of date closes nothing, so its successor's notices stay. */
  function forgetIfClosed(sessionKey: string): void {
    if (state.records.find(sessionKey)?.closed !== false) notices.forget(sessionKey);
  }
  const startTurn: Backend["startTurn"] = (input) => {
    const { handle, requestId } = input;
    noteCutTurn({ state, outbox }, handle.sessionKey, requestId).catch(() => undefined);
    const turn = runtime.startTurn({ ...input, ...NO_TIMEOUT });
    const result = turn.result.then(async (outcome) => {
      const isCut = isStopping || errorCode(input.signal?.reason) === RESTART_ABORT;
      const wasSent = await turn.promptStarted.then(
        () => true,
        () => false,
      );
      if (isCut && wasSent && outcome.status === "cancelled")
        await markCutByShutdown(state, handle.sessionKey, requestId);
      return outcome;
    });
    return notices.addTo({ ...turn, result }, handle);
  };
  return {
    ...runtime,
    async ensureSession(input) {
      // An orphaned adapter may still be working on this conversation.
      await reaped;
      return ensureSession(input, {
        ...{ controller, choices, findRow, vendor: vendorNamed(input.agent) },
        warn: (message) => warn(input.sessionKey, message),
        tell: (message) => outbox.addNote(input.sessionKey, message),
      });
    },
    startTurn,
    runTurn: (input) => eventsOf(() => startTurn(input)),
    cancel(input) {
      isStopping ||= input.reason === SHUTDOWN_REASON;
      return runtime.cancel(input);
    },
    setMode: (input) => notices.watch(runtime.setMode(input), input.handle),
    async setModel({ model, ...input }) {
      await notices.watch(choices.set({ ...input, key: "model", value: model }), input.handle);
    },
    setConfigOption: (input) => notices.watch(choices.set(input), input.handle),
    async close(input) {
      await runtime.close(input);
      if (input.discardPersistentState) forgetIfClosed(input.handle.sessionKey);
    },
    async prepareFreshSession({ sessionKey, persistedHandle }) {
      await runtime.prepareFreshSession({
        handle: persistedHandle ?? { sessionKey, backend: "acpx", runtimeSessionName: sessionKey },
      });
      forgetIfClosed(sessionKey);
    },
    async getStatus(input) {
      const status = await runtime.getStatus(input);
      // Core asks before every turn, and drops the session's handle if this fails.
      const row = await controller.findSession(input.handle.sessionKey).catch(() => undefined);
      if (!row) return status;
      return { ...status, summary: `${await describeAgent(row, state)} ${status.summary ?? ""}` };
    },
    async doctor() {
      const report = await runtime.doctor();
      const { backEnd, fallbackReason, whyNoBinary, limits } = containment;
      const notes = [
        `processes are tracked by the ${backEnd} back end${fallbackReason ? `, because ${fallbackReason}` : ""}`,
        ...(whyNoBinary ? [`the wrapper runs on the Gateway's Node, because ${whyNoBinary}`] : []),
        `${describeEnforcement(limits)}${limits.remedy ? `. ${limits.remedy}` : ""}`,
        ...(await findGaps()).map(({ problem, remedy }) => `${problem} ${remedy}`),
        ...warnings,
      ].map((note) => `acpx-lifecycle: ${note}`);
      return { ...report, details: [...(report.details ?? []), ...notes] };
    },
  };
}
