/** Notes when an agent's session is open, and makes one that resumes be as it was left. */
import type { AcpSessionRecord } from "acpx/runtime";
import { errorMessage } from "../../platform/errors.ts";
import type { Operation } from "../live/operation.ts";
import type { SessionState } from "../state.ts";
import type { Client } from "./seam.ts";

/** What a conversation's next agent needs, and ACPX's record does not say. */
export type Conversation = {
  /** Set while it is one that we began, and has had no prompt. Some agents store nothing until then. */
  unusedSessionId?: string;
  /** The last one that either side chose. */
  modeId?: string;
};

type Surroundings = {
  state: SessionState;
  conversation: Conversation;
  /** The record that ACPX is reconnecting, as the very object that it will save. */
  findRecord: () => AcpSessionRecord | undefined;
};

export function followSession(
  client: Client,
  operation: Operation,
  { state, conversation, findRecord }: Surroundings,
): void {
  const createSession = client.createSession.bind(client);

  async function noteOpen(): Promise<void> {
    const launch = operation.launches.at(-1);
    if (!launch) return;
    const { tree, sessionKey, recordId } = launch;
    tree.isConfirmed = true;
    launch.canResume = client.supportsLoadSession() || client.supportsResumeSession();
    // An ensure has more to do within its limit, and stores the link itself.
    if (operation.purpose.kind === "ensure") return;
    operation.stopClock();
    launch.isHandedOver = true;
    await state.owners.update({ sessionKey, recordId, leaseId: tree.lease.leaseId });
  }

  /** ACPX restores the model, and leaves the mode to the agent, which may have forgotten it. */
  async function restoreMode(sessionId: string, modeId: string | undefined): Promise<void> {
    if (modeId === undefined) return;
    await client.setSessionMode(sessionId, modeId).catch((error: unknown) => {
      const reason = `its mode could not be restored: ${operation.hide(errorMessage(error))}`;
      state.emit({ type: "problem", sessionKey: operation.purpose.sessionKey, reason });
    });
  }

  client.createSession = async (...args) => {
    conversation.modeId = undefined;
    const session = await createSession(...args);
    conversation.unusedSessionId = session.sessionId;
    await noteOpen();
    return session;
  };
  for (const method of ["loadSessionWithOptions", "resumeSession"] as const) {
    const reopen = client[method].bind(client);
    client[method] = async (sessionId, cwd, ...rest) => {
      const record = findRecord();
      // An ensure loads only a conversation that its caller names, which may be any.
      if (!record) conversation.modeId = undefined;
      const modeId = conversation.modeId ?? storedModeOf(record);
      const session = await reopen(sessionId, cwd, ...rest).catch(async (error: unknown) => {
        if (!record || conversation.unusedSessionId !== sessionId) throw error;
        const fresh = await createSession(cwd);
        record.acpSessionId = conversation.unusedSessionId = fresh.sessionId;
        return fresh;
      });
      await restoreMode(record?.acpSessionId ?? sessionId, modeId);
      await noteOpen();
      return session;
    };
  }
  watchConversation(client, conversation);
}

function watchConversation(client: Client, conversation: Conversation): void {
  const prompt = client.prompt.bind(client);
  const setSessionMode = client.setSessionMode.bind(client);
  const handleSessionUpdate = client.handleSessionUpdate.bind(client);

  client.prompt = (...args) => {
    conversation.unusedSessionId = undefined;
    return prompt(...args);
  };
  client.setSessionMode = async (sessionId, modeId, ...rest) => {
    await setSessionMode(sessionId, modeId, ...rest);
    conversation.modeId = modeId;
  };
  client.handleSessionUpdate = (notification) => {
    const { update } = notification;
    if (update.sessionUpdate === "current_mode_update") conversation.modeId = update.currentModeId;
    return handleSessionUpdate(notification);
  };
}

/** Where the host's choice and the agent's differ, the record does not say which came last. */
function storedModeOf(record: AcpSessionRecord | undefined): string | undefined {
  const { desired_mode_id: desired, current_mode_id: current = desired } = record?.acpx ?? {};
  return desired === current ? desired : undefined;
}
