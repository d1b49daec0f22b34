import {
  SessionOwnerError,
  type AcpRuntimeEnsureInput,
  type AcpRuntimeHandle,
  type EnsureSessionInput,
  type LifecycleController,
} from "../controller/index.ts";
import { errorCode } from "../platform/errors.ts";
import type { FindGatewayRow } from "./host.ts";

/** Core also sends `thinking`, which it then sets itself, as a config option, before a turn. */
export type GatewayEnsureInput = Omit<AcpRuntimeEnsureInput, "sessionOptions"> & {
  agentId?: string;
  persistedHandle?: AcpRuntimeHandle;
  model?: string;
  /** Unset when the model is only an inherited default. */
  modelExplicit?: boolean;
  env?: Record<string, string>;
};

export type GatewayHandle = AcpRuntimeHandle & { appliedModel?: { kind: "dropped" } };

const MODEL_UNSUPPORTED = "ACP_MODEL_UNSUPPORTED";

export async function ensureSession(
  controller: LifecycleController,
  input: GatewayEnsureInput,
  findRow: FindGatewayRow,
): Promise<GatewayHandle> {
  const { sessionKey, agentId, agent, mode, cwd, model, modelExplicit, env } = input;
  const request = {
    sessionKey,
    agent,
    mode,
    cwd,
    resumeSessionId: await resumeIdOf(controller, input),
  };
  const { spawnedBy, parentSessionKey } = findRow({ sessionKey, agentId }) ?? {};

  async function open(
    sessionOptions: EnsureSessionInput["sessionOptions"],
  ): Promise<AcpRuntimeHandle> {
    try {
      const owner = { agentId, spawnedBy, parentSessionKey };
      return await controller.ensureSession({ ...request, sessionOptions, ...owner });
    } catch (error) {
      if (!(error instanceof SessionOwnerError)) throw error;
      // The Gateway's row has changed since. The first owner stands, and the session stays usable.
      return controller.ensureSession({ ...request, sessionOptions });
    }
  }

  try {
    return await open({ model, env });
  } catch (error) {
    if (errorCode(error) !== MODEL_UNSUPPORTED || modelExplicit || model === undefined) throw error;
    return { ...(await open({ env })), appliedModel: { kind: "dropped" } };
  }
}

/**
 * Core sends the id that it remembers, which asks for nothing while the conversation is stored here.
 * It prefers the agent's own id, which ACPX would take for another conversation.
 */
async function resumeIdOf(
  controller: LifecycleController,
  { sessionKey, agent, resumeSessionId, persistedHandle }: GatewayEnsureInput,
): Promise<string | undefined> {
  const { agentSessionId, backendSessionId } = persistedHandle ?? {};
  if (!resumeSessionId || ![agentSessionId, backendSessionId].includes(resumeSessionId)) {
    return resumeSessionId;
  }
  const isStored = await controller.runtime.findSession({ sessionKey, agent });
  return isStored ? undefined : (backendSessionId ?? resumeSessionId);
}
