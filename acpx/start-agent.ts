/** The one place where an agent starts. */
import { StoreError } from "../conversations/index.ts";
import type { Conversation, Request, Stored } from "../conversations/index.ts";
import { assertStartable, programOf } from "../leases/internal.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import { commandsOf, type Acpx } from "./acpx.ts";
import { Agent } from "./agent.ts";
import { Connection, type Purpose } from "./connection.ts";
import { classifyResumeFailure, startFailure } from "./errors.ts";
import { nameOf } from "./handles.ts";
import type { LaunchPlan } from "./launcher.ts";

/** Resolves to a ready agent. On failure, no process is left. The signal ends only the launch. */
export async function startAgent(
  acpx: Acpx,
  plan: LaunchPlan & Purpose,
  signal?: AbortSignal,
): Promise<Agent> {
  signal?.throwIfAborted();
  const connection = new Connection(acpx, plan);
  const { launcher } = connection;
  const onAbort = (): void => void launcher.fail(signal?.reason);
  signal?.addEventListener("abort", onAbort);
  try {
    await plan.open(connection, await connection.takeOver());
    connection.launched.trees.own.confirm();
    launcher.finish(true);
    return new Agent(acpx.host, connection);
  } catch (thrown) {
    launcher.finish(false);
    const { error, isFromHook } = launcher.failure ?? { error: classifyResumeFailure(thrown) };
    await connection.close();
    await launcher.fail(error, error instanceof StoreError ? error.reason : undefined);
    throw isFromHook ? error : await connection.explain(error);
  } finally {
    signal?.removeEventListener("abort", onAbort);
  }
}

/** Throws the error that a launch would give, where that can be known without starting anything. */
export async function assertMayStart({ options }: Acpx, input: Request["input"]): Promise<void> {
  const command = commandsOf(options)(input.agent);
  const env = { ...input.sessionOptions?.env, ...options.agentProcessEnv };
  await assertStartable({ command, cwd: input.cwd }, env).catch((error: unknown) => {
    const message = startFailure(input.agent, programOf(command), errorMessage(error));
    throw Object.assign(new Error(message), { code: errorCode(error) });
  });
}

/** Opens a conversation, in place of any that is stored. */
export function toBegin(conversation: Conversation, request: Request): Purpose {
  return {
    agent: request.input.agent,
    sessionId: request.input.resumeSessionId,
    store: conversation.createWriter(),
    async open({ runtime, launcher }) {
      const { recordId } = nameOf(await runtime.ensureSession(request.input));
      await conversation.noteBegun(request, recordId, launcher.trees?.own.lease.leaseId);
    },
  };
}

/** Loads no conversation, and stores nothing: the agent is only to be told of a discard. */
export function toDiscard({ record, agent }: Stored): Purpose {
  const open: Purpose["open"] = (_, manager) => manager.createTurnClient(record).start();
  return { agent, sessionId: record.acpSessionId, open };
}
