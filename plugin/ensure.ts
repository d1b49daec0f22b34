import {
  SessionOwnerError,
  type AcpRuntimeEnsureInput,
  type AcpRuntimeHandle,
  type LifecycleController,
} from "../controller/index.ts";
import { errorMessage } from "../platform/errors.ts";
import { foreignModel, isRefusal, type ModelSetter } from "./choices.ts";
import type { FindGatewayRow } from "./host.ts";
import { readModel } from "./models.ts";
import type { Vendor } from "./vendors.ts";

export type GatewayEnsureInput = Omit<AcpRuntimeEnsureInput, "sessionOptions"> & {
  agentId?: string;
  persistedHandle?: AcpRuntimeHandle;
  model?: string;
  /** Unset when the model is only an inherited default. */
  modelExplicit?: boolean;
  thinking?: string;
  thinkingExplicit?: boolean;
  env?: Record<string, string>;
};

export type GatewayHandle = AcpRuntimeHandle & {
  appliedModel?: { kind: "dropped" };
  appliedThinking?: { kind: "dropped" } | { kind: "applied"; thinking: string };
};

type EnsureServices = {
  controller: LifecycleController;
  choices: ModelSetter;
  vendor: Partial<Vendor>;
  findRow: FindGatewayRow;
  warn(message: string): void;
  /** For what the session's user asked for, and so has to hear of. */
  tell(message: string): void;
};

const DROPPED = { kind: "dropped" } as const;

export async function ensureSession(
  input: GatewayEnsureInput,
  services: EnsureServices,
): Promise<GatewayHandle> {
  const { controller, choices, vendor } = services;
  const { sessionKey, model, modelExplicit, thinkingExplicit } = input;
  const choice = model === undefined ? undefined : readModel(model, vendor);
  const latestLease = async (): Promise<unknown> =>
    (await controller.findSession(sessionKey))?.leaseId;
  const thinking =
    thinkingExplicit === false
      ? (choice?.thinking ?? input.thinking)
      : (input.thinking ?? choice?.thinking);
  const before = thinking && (await latestLease());

  let handle: GatewayHandle | undefined;
  let refusal: unknown = model && foreignModel(model, vendor);
  for (const name of choice?.names ?? [undefined]) {
    handle ??= await open(input, name, services).catch((error: unknown) => {
      if (name === undefined || !isRefusal(error)) throw error;
      refusal = error;
      return undefined;
    });
  }
  if (!handle) {
    if (modelExplicit) throw refusal;
    handle = { ...(await open(input, undefined, services)), appliedModel: DROPPED };
    services.warn(`The inherited model "${model}" was not set. ${errorMessage(refusal)}`);
  }

  await choices.leaveUnaskingMode(handle);

  // A conversation that goes on has no agent yet. Core sets its options before its next turn.
  if (!thinking || before === (await latestLease())) return handle;
  try {
    const { level } = await choices.setThinking({ handle, value: thinking });
    return { ...handle, appliedThinking: { kind: "applied", thinking: level } };
  } catch (error) {
    services[thinkingExplicit === false ? "warn" : "tell"](errorMessage(error));
    return { ...handle, appliedThinking: DROPPED };
  }
}

async function open(
  input: GatewayEnsureInput,
  model: string | undefined,
  { controller, findRow }: EnsureServices,
): Promise<AcpRuntimeHandle> {
  const { sessionKey, agentId, agent, mode, cwd, resumeSessionId, env } = input;
  const request = { sessionKey, agent, mode, cwd, resumeSessionId, sessionOptions: { model, env } };
  const { spawnedBy, parentSessionKey } = findRow({ sessionKey, agentId }) ?? {};
  try {
    return await controller.ensureSession({ ...request, agentId, spawnedBy, parentSessionKey });
  } catch (error) {
    if (!(error instanceof SessionOwnerError)) throw error;
    // The Gateway's row has changed since. The first owner stands, and the session stays usable.
    return controller.ensureSession(request);
  }
}

/**
 * The id that core remembers stands for the stored conversation, which then follows `/acp cwd` to its
 * new folder. Core prefers the agent's own id, which ACPX would take for another conversation.
 */
export function resumeIdOf(
  { resumeSessionId, persistedHandle }: GatewayEnsureInput,
  stored: { sessionId: string; isDiscarded: boolean } | undefined,
): string | undefined {
  const { agentSessionId, backendSessionId } = persistedHandle ?? {};
  if (!resumeSessionId || ![agentSessionId, backendSessionId].includes(resumeSessionId)) {
    return resumeSessionId;
  }
  if (stored) return stored.isDiscarded ? undefined : stored.sessionId;
  return backendSessionId ?? resumeSessionId;
}
