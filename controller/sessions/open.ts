import { z } from "zod";
import { parseInput } from "../../leases/options.ts";
import { errorCode, errorMessage } from "../../platform/errors.ts";
import { normalizeSessionOwner, type SessionOwnerFields } from "../../visibility/index.ts";
import { explainError, explainMessage, hideIn } from "../acpx/errors.ts";
import { recordIdOf } from "../acpx/handles.ts";
import type { LeasedRuntime } from "../acpx/runtime.ts";
import type { AcpRuntimeEnsureInput, AcpRuntimeHandle, ControlledRuntime } from "../acpx/types.ts";
import type { Launches } from "../live/launches.ts";
import { Operation } from "../live/operation.ts";
import type { SessionState } from "../state.ts";
import { resolveOwner } from "./owner.ts";

export type EnsureSessionInput = AcpRuntimeEnsureInput & SessionOwnerFields;

const inputSchema = z.object({
  sessionKey: z.string().trim(),
  agent: z.string(),
  mode: z.enum(["persistent", "oneshot"]),
});

/** From here on a close can reach it, though it may have to wait its turn. Throws on bad input. */
export function beginEnsure(launches: Launches, input: EnsureSessionInput): Operation {
  const { sessionKey, mode } = parseInput(inputSchema, input, "input for ensureSession");
  const recordId = mode === "persistent" ? sessionKey : undefined;
  const owner = normalizeSessionOwner({ ...input, key: sessionKey });
  const operation = new Operation({ kind: "ensure", sessionKey, recordId, owner });
  launches.begin(operation);
  return operation;
}

/** On failure, nothing that it launched is left, and the error says what the agent said. */
export async function openSession(
  { state, launches, runtime }: { state: SessionState; launches: Launches; runtime: LeasedRuntime },
  operation: Operation,
  input: EnsureSessionInput,
): Promise<AcpRuntimeHandle> {
  const sessionKey = input.sessionKey.trim();
  try {
    const owner = resolveOwner(state, launches.host.observer.gatewayInstanceId, sessionKey, input);
    operation.startClock(launches.settings.startupTimeoutMs);
    const handle = await operation.run(() => runtime.ensure(input));
    if (operation.failure !== undefined) operation.signal.throwIfAborted();

    const { launch } = operation;
    const recordId = recordIdOf(handle);
    const link = launch && { leaseId: launch.tree.lease.leaseId };
    await state.owners.update({ sessionKey, agent: input.agent, recordId, owner, ...link });
    if (launch) [launch.recordId, launch.isHandedOver] = [recordId, true];
    await launches.end(operation);
    return handle;
  } catch (error) {
    await launches.end(operation);
    if (errorCode(error) !== "ENAMETOOLONG")
      throw await explainError(operation, error, input.agent);
    const remedy = "ACPX names a file after the session key, so use a shorter key";
    throw Object.assign(error as Error, { message: `${remedy}: ${errorMessage(error)}` });
  }
}

export async function runDoctor(
  launches: Launches,
  runtime: LeasedRuntime,
): ReturnType<ControlledRuntime["doctor"]> {
  const operation = new Operation({ kind: "doctor" });
  launches.begin(operation);
  operation.startClock(launches.settings.startupTimeoutMs);
  const report = await operation
    .run(() => runtime.acpx.doctor())
    .finally(() => launches.end(operation));
  const cause = report.details?.at(-1);
  if (!report.ok && cause !== undefined) {
    report.details = report.details?.with(-1, await explainMessage(operation, cause));
  }
  return hideIn(report, operation.hide);
}
