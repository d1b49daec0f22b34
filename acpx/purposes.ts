/** The four things that an agent is started for. */
import type { AcpRuntimeDoctorReport, AcpSessionStore } from "acpx/runtime";
import type { Conversation, Request, Stored } from "../conversations/index.ts";
import type { Connection, Subject } from "./connection.ts";
import { handleOf, nameOf } from "./handles.ts";
import { resume } from "./resume.ts";
import type { Manager } from "./seam.ts";
import type { AcpRuntimeHandle } from "./types.ts";

export type Purpose<T> = Omit<Subject, "key"> & {
  /** Has ACPX start its client, and resolves once the agent is ready. */
  open(connection: Connection, manager: Manager): Promise<T>;
};

const NO_STORE: AcpSessionStore = {
  load: () => Promise.resolve(undefined),
  save: () => Promise.resolve(),
};

/** Opens a conversation, in place of any that is stored. */
export function toBegin(conversation: Conversation, request: Request): Purpose<AcpRuntimeHandle> {
  const { input } = request;
  return {
    agent: input.agent,
    sessionId: input.resumeSessionId,
    store: conversation.createWriter(),
    async open(connection) {
      const { recordId } = nameOf(await connection.runtime.ensureSession(input));
      const record = await conversation.noteBegun(request, recordId, connection.leaseId);
      return handleOf(record, input.agent, input.mode);
    },
  };
}

export function toResume(
  conversation: Conversation,
  stored: Stored,
  replaces?: string,
): Purpose<void> {
  return {
    agent: stored.agent,
    sessionId: stored.record.acpSessionId,
    store: conversation.createWriter(stored.record),
    open: (...opening) => resume(...opening, conversation, { ...stored, replaces }),
  };
}

/** Loads no conversation, and stores nothing: the agent is only to be told of a discard. */
export function toDiscard({ record, agent }: Stored): Purpose<void> {
  return {
    agent,
    sessionId: record.acpSessionId,
    store: NO_STORE,
    open: (_, manager) => manager.createTurnClient(record).start(),
  };
}

export function toProbe(agent: string | undefined): Purpose<AcpRuntimeDoctorReport> {
  return {
    agent,
    store: NO_STORE,
    async open(connection) {
      const report = await connection.runtime.doctor();
      if (!report.ok) throw new Error(report.details?.at(-1));
      // ACPX's probe stops at `initialize`, which an agent answers even with no login.
      await connection.launched.client.createSession();
      return { ...report, details: report.details?.map(connection.hide) };
    },
  };
}
