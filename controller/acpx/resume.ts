/** Opening an agent's session, and what it means when that fails. */
import type { AcpSessionRecord } from "acpx/runtime";
import { z } from "zod";
import { errorMessage } from "../../platform/errors.ts";
import type { Agent } from "../session/agent.ts";
import { LostConversationError } from "../session/errors.ts";
import type { Operation } from "../session/operation.ts";
import type { SessionState } from "../state.ts";
import { storedModeOf } from "./choices.ts";
import type { Client } from "./seam.ts";
import { hasAnswer, identityOf, type RecordStore } from "./store.ts";

const [NO_SUCH_METHOD, NOT_FOUND] = [-32601, -32002];
/** ACP has a code for it, but many agents answer with an internal error, in words of their own. */
const NO_SUCH_SESSION =
  /\b(session|thread|conversation)( [^\s.,:]*[\d"'][^\s.,:]*)? (was )?(not found|does not exist)|\b(unknown|no such) (session|thread|conversation)( id)?(?! [a-z]+\b(?![\d-]))|\binvalid session identifier|\bno (rollout|conversation|previous sessions) found/i;
const ANSWER = z.object({
  code: z.number(),
  message: z.string(),
  data: z.object({ uri: z.string() }).optional().catch(undefined),
});

type Context = {
  state: SessionState;
  store: RecordStore;
  key: string;
  isOneShot: boolean;
  /** The record that ACPX is reconnecting. An ensure has none. */
  record: AcpSessionRecord | undefined;
  onOpen(agent: Agent, sessionId: string): void;
  onPrompt(): void;
};

export function followSession(client: Client, operation: Operation, context: Context): void {
  const { state, key: sessionKey, record } = context;
  const createSession = client.createSession.bind(client);
  const prompt = client.prompt.bind(client);
  const canLoad = client.supportsLoadSession.bind(client);
  const canResume = (): boolean => canLoad() || client.supportsResumeSession();
  // ACPX has a rule of its own for a one-shot run: one that will not load gets a new session.
  const kept = context.isOneShot ? undefined : record;
  if (kept) client.supportsLoadSession = () => true;

  async function noteOpen(sessionId: string): Promise<void> {
    const agent = operation.launched;
    if (!agent) return;
    agent.canResume = canResume();
    const { leaseId } = agent.tree.lease;
    if (record) await state.owners.update({ sessionKey, recordId: record.acpxRecordId, leaseId });
    context.onOpen(agent, sessionId);
  }

  /** ACPX restores the model, and leaves the mode to the agent, which may have forgotten it. */
  async function restoreMode(sessionId: string, modeId: string | undefined): Promise<void> {
    if (modeId === undefined) return;
    await client.setSessionMode(sessionId, modeId).catch((error: unknown) => {
      const reason = `its mode could not be restored: ${operation.hide(errorMessage(error))}`;
      state.emit({ type: "problem", sessionKey, reason });
    });
  }

  // ACPX's probe stops at `initialize`, which an agent answers even with no login.
  if (operation.kind === "doctor") {
    const start = client.start.bind(client);
    client.start = async (...args) => {
      await start(...args);
      await createSession();
    };
  }
  client.createSession = async (...args) => {
    const session = await createSession(...args);
    await noteOpen(session.sessionId);
    return session;
  };
  for (const method of ["loadSessionWithOptions", "resumeSession"] as const) {
    const reopen = client[method].bind(client);
    client[method] = async (sessionId, cwd, ...rest) => {
      const modeId = record && storedModeOf(record);
      const load = (): Promise<unknown> => reopen(sessionId, cwd, ...rest);
      const steps = { load: canResume() ? load : undefined, create: () => createSession(cwd) };
      const session = await (kept ? resume(kept, steps, operation, context) : load());
      await restoreMode(record?.acpSessionId ?? sessionId, modeId);
      await noteOpen(record?.acpSessionId ?? sessionId);
      return session;
    };
  }
  client.prompt = (...args) => {
    const agent = operation.launched;
    context.onPrompt();
    if (agent) agent.hasPrompt = true;
    agent?.activity.noteTurn();
    return prompt(...args).finally(() => agent && (agent.hasPrompt = false));
  };
}

/** `load` is absent if the agent can load nothing. When in doubt, the conversation is kept. */
async function resume(
  record: AcpSessionRecord,
  { load, create }: { load?: () => Promise<unknown>; create: () => Promise<{ sessionId: string }> },
  operation: Operation,
  { state, store, key }: Context,
): Promise<unknown> {
  const { isAdopted } = state.owners.notesOn(key, identityOf(record));
  const hasNothingToLose = !hasAnswer(record) && !isAdopted;
  const isLost = (error: unknown): boolean => saysNoSuchSession(error, record.acpSessionId);

  /** Some agents store nothing until the first prompt. */
  async function renew(): Promise<unknown> {
    const session = await create();
    record.acpSessionId = session.sessionId;
    return session;
  }
  async function giveUp(why: string): Promise<never> {
    const error = new LostConversationError(why, await store.archiveLost(record, key));
    operation.fail(error);
    throw error;
  }

  if (!load) return hasNothingToLose ? renew() : giveUp("its agent cannot load or resume sessions");
  try {
    return await load();
  } catch (error) {
    const isUnused = record.lastRequestId === undefined;
    const isRefusal = ANSWER.safeParse(error).success;
    if (hasNothingToLose && (isLost(error) || (isUnused && isRefusal))) return renew();
    if (!isLost(error)) throw error;
  }
  // An agent may say the same when its engine did not start, or was being stopped. One that can
  // open a new session, and then says it again, means it.
  await create();
  return load().catch((error: unknown) => {
    if (!isLost(error)) throw error;
    return giveUp(`its agent no longer has it (${errorMessage(error)})`);
  });
}

function saysNoSuchSession(error: unknown, sessionId: string): boolean {
  const { data: answer } = ANSWER.safeParse(error);
  if (!answer) return false;
  if (answer.code === NOT_FOUND) return answer.data?.uri.includes(sessionId) ?? true;
  return answer.code === NO_SUCH_METHOD || NO_SUCH_SESSION.test(answer.message);
}
