import { randomUUID } from "node:crypto";
import type { AcpSessionRecord, AcpSessionStore } from "acpx/runtime";
import { causeOf, describeFailure } from "../leases/internal.ts";
import { errorCode } from "../platform/errors.ts";
import { archive, nameOfCopy } from "./archive.ts";
import { hasAnswer, identityOf, isDiscarded, withEnv } from "./record.ts";
import { firstIdOf, isFull } from "./records.ts";
import type { SessionState } from "./state.ts";
import type { RecordStore } from "./store.ts";

const MOST_FORMER_IDS = 10;

export class StoreError extends Error {
  readonly code: string | undefined;
  /** For the lease of an agent that is ended because of it. */
  readonly reason: string;

  constructor(cause: unknown, stateDir: string) {
    const failure = `conversation could not be stored (${describeFailure(cause)})`;
    super(`The ${failure}. Mend that in ${stateDir}, and try again.`);
    this.code = errorCode(cause);
    this.reason = `its ${failure}`;
  }
}

/**
 * The store as one agent's runtime sees it. With no `resumed` record, the agent begins a
 * conversation: it sees none until it has saved its own, which archives the one before.
 */
export function createWriter(
  { state, store }: { state: SessionState; store: RecordStore },
  sessionKey: string,
  readEnv: () => Record<string, string> | undefined,
  resumed?: AcpSessionRecord,
): AcpSessionStore {
  // ACPX goes on changing the record that it has saved.
  let before = resumed && { ...resumed, messages: [...resumed.messages] };

  /** Of the conversations that were discarded on purpose, only a session's last is kept. */
  async function archiveStored(recordId: string): Promise<void> {
    if (state.records.copiesOf(recordId).length === 0) return;
    const record = await store.load(recordId);
    const isEmpty = record?.messages.length === 0;
    if (isEmpty && !state.owners.notesOn(sessionKey, identityOf(record)).isAdopted) return;
    const reason = record ? "its conversation is being replaced" : "it could not be read";
    const name = record && isDiscarded(record) ? undefined : nameOfCopy(Date.now(), randomUUID());
    await archive(state, { recordId, sessionKey, reason, name });
  }

  /** Notes what ACPX is about to forget: an earlier id of the conversation, or how it began. */
  async function updateNotes(record: AcpSessionRecord, last: AcpSessionRecord): Promise<void> {
    const { createdAt } = identityOf(record);
    if (last.acpSessionId !== record.acpSessionId) {
      const known = state.owners.notesOn(sessionKey, { createdAt }).formerSessionIds ?? [];
      const formerSessionIds = [...known, last.acpSessionId].slice(-MOST_FORMER_IDS);
      await state.owners.update({ sessionKey, conversation: { createdAt, formerSessionIds } });
    }
    if (!isFull(last.messages) && isFull(record.messages)) {
      const firstMessageId = firstIdOf(last.messages);
      await state.owners.update({ sessionKey, conversation: { createdAt, firstMessageId } });
    }
  }

  async function save(record: AcpSessionRecord): Promise<void> {
    const hasNewId = before?.acpSessionId !== record.acpSessionId;
    if (!before || (hasNewId && hasAnswer(before))) await archiveStored(record.acpxRecordId);
    if (before) await updateNotes(record, before);
    await store.save(withEnv(record, readEnv()));
    before = { ...record, messages: [...record.messages] };
  }

  return {
    load: async (recordId) => before && store.load(recordId),
    save: (record) =>
      save(record).catch((error: unknown) => {
        throw causeOf(error) === undefined ? error : new StoreError(error, state.path);
      }),
  };
}
