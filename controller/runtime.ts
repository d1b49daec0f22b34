/** ACPX's runtime as the host sees it. Whatever may start or end an agent goes to its session. */
import {
  handleOf,
  historyOf,
  nameOf,
  runDoctor,
  sendMessage,
  shutDownError,
} from "../acpx/index.ts";
import type { AcpRuntimeHandle, Acpx, ControlledRuntime } from "../acpx/index.ts";
import { discardedError, isDiscarded, isNamedBy, replacedError } from "../conversations/index.ts";
import { isTrimmed, type Talk } from "../owners/index.ts";
import { Call, eventsOf, startTurn, type Registry } from "../sessions/index.ts";

const TRIMMED =
  "Its stored history is trimmed: ACPX keeps the last 200 messages, and 8,000 characters of each.";

export function createRuntime(acpx: Acpx, registry: Registry): ControlledRuntime {
  const { state, options, settings } = acpx;
  let isHealthy = false;

  /** `replaces` is the stored setting that the control changes. */
  async function control<Input extends { handle: AcpRuntimeHandle }, T>(
    input: Input,
    replaces: string,
    apply: (runtime: ControlledRuntime, input: Input) => Promise<T>,
  ): Promise<T> {
    const timeoutMs = Math.max(0, options.timeoutMs ?? 0) || settings.startupTimeoutMs;
    const call = new Call("control", { ...input, timeoutMs, replaces });
    const name = nameOf(input.handle);
    return registry.sessionOf(name).work(call, name, (agent) => {
      call.startClock();
      const guarded = { ...input, assertActive: () => call.assertActive() };
      return agent.runControl((runtime) => apply(runtime, guarded), call.signal);
    });
  }

  /** For a call that only reads, and so waits for nothing. Throws if the handle is out of date. */
  function read(handle: AcpRuntimeHandle): { historyTrimmed: boolean } {
    const name = nameOf(handle);
    const record = state.records.find(name.recordId ?? name.key);
    if (record && !isNamedBy(name, record, state.owners)) throw replacedError(name.key);
    return { historyTrimmed: !!record && isTrimmed(record, state.owners.find(name.key)) };
  }

  const runtime: ControlledRuntime = {
    ensureSession: (input) => registry.ensure(input),
    startTurn(input) {
      const timeoutMs = input.timeoutMs ?? options.timeoutMs;
      return startTurn(registry, nameOf(input.handle), { ...input, timeoutMs });
    },
    runTurn: (input) => eventsOf(() => runtime.startTurn(input)),
    // eslint-disable-next-line @typescript-eslint/require-await -- A bad handle has to reject.
    async cancel({ handle }) {
      const name = nameOf(handle);
      registry.find(name)?.cancelTurn(name);
    },
    setMode: (input) => control(input, "mode", (each, given) => each.setMode(given)),
    setModel: (input) => control(input, "model", (each, given) => each.setModel(given)),
    setConfigOption: (input) =>
      control(input, input.key, (each, given) => each.setConfigOption(given)),
    close: (input) => registry.close(input).then(() => undefined),
    prepareFreshSession: (input) => registry.close(input, "reset").then(() => undefined),

    findSession: (input) => acpx.reader.findSession(input),
    async getCapabilities(input) {
      if (input?.handle) read(input.handle);
      return acpx.reader.getCapabilities(input);
    },
    async getStatus(input) {
      const { historyTrimmed } = read(input.handle);
      const agent = registry.find(nameOf(input.handle))?.seat.agent;
      const status = await (agent?.connection.runtime ?? acpx.reader).getStatus(input);
      if (!historyTrimmed) return status;
      const details = { ...status.details, historyTrimmed };
      return { ...status, summary: `${TRIMMED} ${status.summary ?? ""}`, details };
    },

    async doctor() {
      if (registry.isShutDown) throw shutDownError();
      const report = await runDoctor(acpx);
      isHealthy = report.ok;
      return report;
    },
    probeAvailability: () => runtime.doctor().then(() => undefined),
    isHealthy: () => isHealthy && !registry.isShutDown,
    shutdown: () => registry.shutdown(),
  };
  return runtime;
}

/** History and send for our own sessions, once the requester has been allowed them. */
export function talkThrough({ store }: Acpx, runtime: ControlledRuntime): Talk {
  return {
    async history({ recordId }) {
      const record = await store.load(recordId);
      return record && !isDiscarded(record) ? historyOf(record) : [];
    },
    async send({ key, recordId, agent = "unknown" }, text) {
      const record = await store.load(recordId);
      if (!record || isDiscarded(record)) throw discardedError(key);
      return sendMessage(runtime, handleOf(record, agent, key), text);
    },
  };
}
