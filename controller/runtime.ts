/** ACPX's runtime as the host sees it. Whatever may start or end an agent goes to its session. */
import { z } from "zod";
import { parseInput, type CleanupReport } from "../leases/internal.ts";
import type { Acpx } from "./acpx/acpx.ts";
import { nameOf } from "./acpx/handles.ts";
import type { AcpRuntimeHandle, ControlledRuntime } from "./acpx/types.ts";
import type { CloseSessionInput } from "./api.ts";
import { isTrimmed } from "./owners/rows.ts";
import { isNamedBy } from "./records/identity.ts";
import type { CloseKind } from "./session/conversation.ts";
import { explainMessage, hideIn, replacedError } from "./session/errors.ts";
import { Operation } from "./session/operation.ts";
import type { Registry } from "./session/registry.ts";
import type { Step } from "./session/session.ts";
import { eventsOf, startTurn } from "./session/turn.ts";
import type { SessionState } from "./state.ts";

/** A probe has no session. This is the key on its lease. */
const DOCTOR = { key: "acpx:doctor", isOneShot: true };
const TRIMMED =
  "Its stored history is trimmed: ACPX keeps the last 200 messages, and 8,000 characters of each.";

const closeInput = z.object({
  discardPersistentState: z.boolean().nullish(),
  reason: z.string().nullish(),
});

export function createRuntime(
  state: SessionState,
  acpx: Acpx,
  registry: Registry,
): ControlledRuntime {
  let isHealthy = false;
  const control = async <T>(handle: AcpRuntimeHandle, step: Step<T>): Promise<T> =>
    registry.work(new Operation("control"), nameOf(handle), step);

  /** For a call that only reads, and so waits for nothing. */
  function read(handle: AcpRuntimeHandle): { reader: Acpx["reader"]; historyTrimmed: boolean } {
    const name = nameOf(handle);
    const record = state.records.find(name.recordId ?? name.key);
    if (record && !isNamedBy(name, record, () => state.owners.notesOn(name.key, record))) {
      throw replacedError(name.key);
    }
    const historyTrimmed = !!record && isTrimmed(record, state.owners.find(name.key));
    return { reader: registry.find(name)?.live?.runtime ?? acpx.reader, historyTrimmed };
  }

  const runtime: ControlledRuntime = {
    ensureSession: (input) => registry.ensure(input),
    startTurn(input) {
      const name = nameOf(input.handle);
      const timeoutMs = input.timeoutMs ?? acpx.options.timeoutMs;
      return startTurn({ ...input, timeoutMs }, (operation, step) =>
        registry.work(operation, name, step),
      );
    },
    runTurn: (input) => eventsOf(() => runtime.startTurn(input)),
    async cancel({ handle }) {
      const name = nameOf(handle);
      await registry.find(name)?.cancelTurn(name);
    },
    setMode: (input) => control(input.handle, (each) => each.setMode(input)),
    setModel: (input) => control(input.handle, (each) => each.setModel(input)),
    setConfigOption: (input) => control(input.handle, (each) => each.setConfigOption(input)),
    close: (input) => closeSession(registry, input).then(() => undefined),
    prepareFreshSession: (input) => closeSession(registry, input, "reset").then(() => undefined),

    findSession: (input) => acpx.reader.findSession(input),
    async getCapabilities(input) {
      if (input?.handle) read(input.handle);
      return acpx.reader.getCapabilities(input);
    },
    async getStatus(input) {
      const { reader, historyTrimmed } = read(input.handle);
      const status = await reader.getStatus(input);
      if (!historyTrimmed) return status;
      const details = { ...status.details, historyTrimmed };
      return { ...status, summary: `${TRIMMED} ${status.summary ?? ""}`, details };
    },

    async doctor() {
      const operation = new Operation("doctor");
      const report = await registry.work(operation, DOCTOR, (each) => each.doctor());
      const cause = report.details?.at(-1);
      if (!report.ok && cause !== undefined) {
        report.details = report.details?.with(-1, await explainMessage(operation, cause));
      }
      isHealthy = report.ok;
      return hideIn(report, operation.hide);
    },
    probeAvailability: () => runtime.doctor().then(() => undefined),
    isHealthy: () => isHealthy && !registry.isShutDown,
    shutdown: () => registry.shutdown(),
  };
  return runtime;
}

export async function closeSession(
  registry: Registry,
  input: CloseSessionInput,
  kind?: CloseKind,
): Promise<CleanupReport> {
  const name = nameOf(input.handle);
  const { discardPersistentState, reason } = parseInput(closeInput, input, "input for a close");
  return registry.close(
    name,
    kind ?? (discardPersistentState ? "discard" : "release"),
    reason ?? undefined,
  );
}
