import {
  eventsOf,
  type AcpRuntimeHandle,
  type ControlledRuntime,
  type ControllerParts,
} from "../controller/index.ts";
import { describeEnforcement } from "../leases/internal.ts";
import { errorCode } from "../platform/errors.ts";
import type { Command } from "../platform/types.ts";
import { findGaps } from "../operator/index.ts";
import { ModelSetter } from "./choices.ts";
import type { CoreSessions } from "./core-sessions.ts";
import {
  ensureSession,
  resumeIdOf,
  type GatewayEnsureInput,
  type GatewayHandle,
} from "./ensure.ts";
import type { FindGatewayRow } from "./host.ts";
import { BACKEND_ID } from "./names.ts";
import { Notices } from "./notices.ts";
import type { Outbox } from "./outbox.ts";
import { hasMissedReset, noteChoice, RESET_REASON, resetChoices } from "./reset.ts";
import { markCutByShutdown, noteCutTurn } from "./restart.ts";
import { describeAgent } from "./status.ts";
import type { Labels } from "./labels.ts";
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
  outbox: Outbox;
  labels?: Labels;
  core: CoreSessions;
  /** Until the start-up reap is over, an orphaned adapter may still be working on a conversation. */
  reaped: Promise<unknown>;
  readWarnings: () => Promise<string[]>;
  /** Has a reload of the plugin wait for this turn. Rejects if one is already under way. */
  delayReloads: (turn: Promise<unknown>) => Promise<unknown>;
  findRow: FindGatewayRow;
  commandOf: (agent: string) => Command;
  log: (message: string) => void;
};

/** `timeoutSeconds` bounds start-up and controls. Core has its own limit for turns. */
const NO_TIMEOUT = { timeoutMs: 0 };
/** How core says that it is ending a turn, or closing a session, because the Gateway is stopping. */
const SHUTDOWN_REASON = "gateway-shutdown";
const RESTART_ABORT = "OPENCLAW_RESTART_ABORT";

/** Names whichever conversation a persistent session has now. */
export function handleFor(sessionKey: string): AcpRuntimeHandle {
  return { sessionKey, backend: BACKEND_ID, runtimeSessionName: sessionKey };
}

export function createBackend(
  parts: ControllerParts,
  {
    outbox,
    labels,
    core,
    reaped,
    readWarnings,
    delayReloads,
    findRow,
    commandOf,
    log,
  }: BackendServices,
): Backend {
  const { controller, state } = parts;
  const { runtime } = controller;
  const notices = new Notices(outbox);
  let isStopping = false;
  const vendorNamed = (agent?: string): Partial<Vendor> =>
    vendorOf(agent, agent ? commandOf(agent) : []);
  const warn = (sessionKey: string, message: string): void =>
    log(`${JSON.stringify(sessionKey)}: ${message}`);
  const vendorBehind = ({ sessionKey }: AcpRuntimeHandle): Partial<Vendor> =>
    vendorNamed(state.owners.find(sessionKey)?.agent);
  const choices = new ModelSetter({ runtime, warn, vendorOf: vendorBehind });
  async function choose<T>(control: Promise<T>, handle: AcpRuntimeHandle): Promise<T> {
    const answer = await notices.watch(control, handle);
    await noteChoice(parts, handle.sessionKey);
    return answer;
  }
  /** A handle that is out of date closes nothing, so its successor's notices stay. */
  function forgetIfClosed(sessionKey: string): void {
    if (state.records.find(sessionKey)?.closed !== false) notices.forget(sessionKey);
  }
  const startTurn: Backend["startTurn"] = (input) => {
    const { handle, requestId } = input;
    noteCutTurn({ state, outbox }, handle.sessionKey, requestId).catch(() => undefined);
    void labels?.copy(handle.sessionKey);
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
    delayReloads(result).catch(() => undefined);
    return notices.addTo({ ...turn, result }, handle);
  };
  return {
    ...runtime,
    async ensureSession(input) {
      const { sessionKey, agent } = input;
      const vendor = vendorNamed(agent);
      await reaped;
      const stored = input.persistedHandle && (await runtime.findSession({ sessionKey, agent }));
      if (stored && hasMissedReset(parts, core, input)) await resetChoices(parts, stored, vendor);
      const resumeSessionId = resumeIdOf(input, state.records.find(sessionKey));
      const handle = await ensureSession(
        { ...input, resumeSessionId },
        {
          ...{ controller, choices, findRow, vendor },
          warn: (message) => warn(sessionKey, message),
          tell: (message) => outbox.addNote(sessionKey, message),
        },
      );
      if (stored && stored.cwd !== handle.cwd) notices.noteMove(sessionKey);
      labels?.copyAfterOpening(sessionKey);
      return handle;
    },
    startTurn,
    runTurn: (input) => eventsOf(() => startTurn(input)),
    cancel(input) {
      isStopping ||= input.reason === SHUTDOWN_REASON;
      return runtime.cancel(input);
    },
    setMode: (input) => choose(runtime.setMode(input), input.handle),
    async setModel({ model, ...input }) {
      await choose(choices.set({ ...input, key: "model", value: model }), input.handle);
    },
    setConfigOption: (input) => choose(choices.set(input), input.handle),
    async close(input) {
      const { handle, reason } = input;
      const isPersistent = handle.acpxRecordId === handle.sessionKey;
      // The service stops next, which ends every agent and leaves its session open.
      if (isPersistent && reason === SHUTDOWN_REASON) return;
      if (isPersistent && reason === RESET_REASON)
        return resetChoices(parts, handle, vendorBehind(handle));
      await runtime.close(input);
      if (input.discardPersistentState) forgetIfClosed(handle.sessionKey);
    },
    async prepareFreshSession({ sessionKey, persistedHandle }) {
      await runtime.prepareFreshSession({
        handle: persistedHandle ?? handleFor(sessionKey),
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
      const { backEnd, fallbackReason, whyNoBinary, limits } = controller.containment;
      const notes = [
        `processes are tracked by the ${backEnd} back end${fallbackReason ? `, because ${fallbackReason}` : ""}`,
        ...(whyNoBinary ? [`the wrapper runs on the Gateway's Node, because ${whyNoBinary}`] : []),
        `${describeEnforcement(limits)}${limits.remedy ? `. ${limits.remedy}` : ""}`,
        ...(await findGaps()).map(({ problem, remedy }) => `${problem} ${remedy}`),
        ...(await readWarnings()),
      ].map((note) => `acpx-lifecycle: ${note}`);
      return { ...report, details: [...(report.details ?? []), ...notes] };
    },
  };
}
