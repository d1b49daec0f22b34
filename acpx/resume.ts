/** Resuming a stored conversation on a new agent, and what it means when that fails. */
import * as z from "zod";
import { hasAnswer, type Conversation, type Stored } from "../conversations/index.ts";
import { errorMessage } from "../platform/errors.ts";
import { storedModeOf } from "./choices.ts";
import type { Purpose } from "./connection.ts";
import { HOW_TO_DISCARD, LostConversationError, NO_SUCH_SESSION } from "./errors.ts";
import type { Client } from "./seam.ts";

const NO_SUCH_METHOD = -32601;
const NOT_FOUND = -32002;
const ANSWER = z.object({
  code: z.number(),
  message: z.string(),
  data: z.object({ uri: z.string() }).optional().catch(undefined),
});

/**
 * Takes the steps by which ACPX reconnects for a turn, with no turn. `replaces` names a setting that
 * the caller is about to change, so its stored value need not work any more.
 */
export function toResume(conversation: Conversation, stored: Stored, replaces?: string): Purpose {
  const { record, agent } = stored;
  const mode = conversation.isOneShot ? "oneshot" : "persistent";
  const modeId = storedModeOf(record);

  const open: Purpose["open"] = async (connection, manager) => {
    const client = manager.createTurnClient(record);
    const owner = manager.createSessionOwner({ client, sessionKey: conversation.key, mode });
    manager.attachIdleProjection(owner, record);
    // ACPX has a rule of its own for a one-shot run: if it will not load, it gets a new session.
    if (!conversation.isOneShot) guardConversation(client, conversation, stored);

    const task = { input: { sessionMode: mode }, state: {} };
    await manager.connectRuntimeTurnClient(task, { client, record }).catch((error: unknown) => {
      if (!isAboutSetting(errorMessage(error), stored, replaces)) throw error;
    });
    // ACPX restores the model, and leaves the mode to the agent, which may have forgotten it.
    if (modeId !== undefined) {
      await client.setSessionMode(record.acpSessionId, modeId).catch((error: unknown) => {
        if (!client.hasLiveConnection()) throw error;
        connection.warn("its mode could not be restored", error);
      });
    }
    record.protocolVersion = client.initializeResult?.protocolVersion;
    record.agentCapabilities = client.initializeResult?.agentCapabilities;
    await conversation.noteLease(connection.launched.trees.own.lease.leaseId);
    await manager.retainInitializedSessionOwner(owner, record);
  };
  return { agent, sessionId: record.acpSessionId, store: conversation.createWriter(record), open };
}

/** Whether ACPX could not restore this setting. The other options depend on the model. */
function isAboutSetting(message: string, { record }: Stored, key: string | undefined): boolean {
  const option = record.acpx?.config_options?.find(({ id }) => id === key);
  const isModel = key === "model" || option?.category === "model";
  return message.startsWith("Failed to replay") && (isModel || message.includes(`option ${key} `));
}

/** Decides what a failed load means. When in doubt, the conversation is kept. */
function guardConversation(client: Client, conversation: Conversation, stored: Stored): void {
  const { record, isAdopted } = stored;
  const hasNothingToLose = !hasAnswer(record) && !isAdopted;
  const isLost = (error: unknown): boolean => saysNoSuchSession(error, record.acpSessionId);

  /** Some agents store nothing until the first prompt. */
  async function renew(): Promise<unknown> {
    const session = await client.createSession(record.cwd);
    record.acpSessionId = session.sessionId;
    return session;
  }
  async function giveUp(why: string): Promise<never> {
    throw new LostConversationError(
      `The conversation cannot be resumed: ${why}. What was said is kept in ` +
        `${await conversation.archiveLost(record)}. To start afresh, ${HOW_TO_DISCARD}.`,
    );
  }
  async function attempt(load: () => Promise<unknown>): Promise<unknown> {
    if (!canResume(client)) {
      return hasNothingToLose ? renew() : giveUp("its agent cannot load or resume sessions");
    }
    try {
      return await load();
    } catch (error) {
      const isUnusedAndRefused = !record.lastRequestId && ANSWER.safeParse(error).success;
      if (hasNothingToLose && (isLost(error) || isUnusedAndRefused)) return renew();
      if (!isLost(error)) throw error;
    }
    // An agent may say the same when its engine did not start, or was being stopped. If it can
    // open a new session, and then says it again, the conversation is really lost.
    await client.createSession(record.cwd);
    return load().catch((error: unknown) => {
      if (!isLost(error)) throw error;
      return giveUp(`its agent no longer has it (${errorMessage(error)})`);
    });
  }

  client.supportsLoadSession = () => true;
  for (const method of ["loadSessionWithOptions", "resumeSession"] as const) {
    const load = client[method].bind(client);
    client[method] = (...args) => attempt(() => load(...args));
  }
}

export function canResume(client: Client): boolean {
  const { loadSession } = client.initializeResult?.agentCapabilities ?? {};
  return !!loadSession || client.supportsResumeSession();
}

export function saysNoSuchSession(error: unknown, sessionId: string): boolean {
  const { data: answer } = ANSWER.safeParse(error);
  if (!answer) return false;
  if (answer.code === NOT_FOUND) return answer.data?.uri.includes(sessionId) ?? true;
  return answer.code === NO_SUCH_METHOD || NO_SUCH_SESSION.test(answer.message);
}
