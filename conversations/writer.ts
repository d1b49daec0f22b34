import type { AcpSessionRecord, AcpSessionStore } from "acpx/runtime";
import { causeOf, describeFailure } from "../leases/internal.ts";
import { errorCode } from "../platform/errors.ts";
import { firstIdOf, isFull } from "./records.ts";
import type { SessionState } from "./state.ts";
import { hasAnswer, identityOf, withEnv, type RecordStore } from "./store.ts";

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
  let before = resumed && snapshotOf(resumed);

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
    const isReplaced =
      !before || (before.acpSessionId !== record.acpSessionId && hasAnswer(before));
    if (isReplaced) await store.archiveBeforeReplacing(record.acpxRecordId, sessionKey);
    if (before) await updateNotes(record, before);
    await store.save(withEnv(record, readEnv()));
    before = snapshotOf(record);
  }

  return {
    load: async (recordId) => before && store.load(recordId),
    save: (record) =>
      save(record).catch((error: unknown) => {
        throw causeOf(error) === undefined ? error : new StoreError(error, state.path);
      }),
  };
}

/** ACPX goes on changing the record that it has saved. */
function snapshotOf(record: AcpSessionRecord): AcpSessionRecord {
  return { ...record, messages: [...record.messages] };
}
