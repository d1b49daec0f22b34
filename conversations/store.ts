import { dirname } from "node:path";
import type { AcpSessionRecord, AcpSessionStore } from "acpx/runtime";
import { Queue } from "../leases/internal.ts";
import { retryWhileBusy } from "../platform/busy-file.ts";
import { wasCopiedBack } from "./archive.ts";
import { findDrafts, removeAll } from "./drafts.ts";
import { isDiscarded, withDiscard, withEnv } from "./record.ts";
import type { SessionState } from "./state.ts";

/** ACPX's own file store, but its writes take turns, and it brings back no discarded conversation. */
export class RecordStore implements AcpSessionStore {
  /** The ids of the records whose discard could not be written down. */
  readonly #unsavedDiscards = new Set<string>();
  readonly #writes = new Queue();
  readonly #state: SessionState;
  readonly #filesOf: (recordId: string) => AcpSessionStore;

  constructor(state: SessionState, openFiles: (options: { stateDir: string }) => AcpSessionStore) {
    this.#state = state;
    this.#filesOf = (id) => openFiles({ stateDir: dirname(dirname(state.records.pathOf(id))) });
  }

  async load(recordId: string): Promise<AcpSessionRecord | undefined> {
    const record = await this.#filesOf(recordId).load(recordId);
    if (record && this.#unsavedDiscards.has(recordId)) return withDiscard(record, true);
    const isRestored = record && isDiscarded(record) && wasCopiedBack(this.#state, recordId);
    return isRestored ? withDiscard(record, undefined) : record;
  }

  save(record: AcpSessionRecord): Promise<void> {
    return this.#writes.run(() => this.#write(record.acpxRecordId, record), record.acpxRecordId);
  }

  /** Changes what is stored now, which a running turn may be adding to. */
  update(recordId: string, change: (stored: AcpSessionRecord) => AcpSessionRecord): Promise<void> {
    return this.#writes.run(async () => {
      const record = await this.load(recordId);
      await this.#write(recordId, record && change(record));
    }, recordId);
  }

  async close(recordId: string, discards: boolean): Promise<void> {
    if (discards) this.#unsavedDiscards.add(recordId);
    const closed = { closed: true, closedAt: new Date().toISOString() };
    const env = discards ? {} : undefined;
    await this.update(recordId, (record) => withEnv({ ...record, ...closed }, env));
    // A write that was cut off may still hold the session's variables.
    if (discards) await removeAll(findDrafts(this.#state).byRecord.get(recordId));
  }

  async #write(recordId: string, record: AcpSessionRecord | undefined): Promise<void> {
    if (record) await retryWhileBusy(() => this.#filesOf(recordId).save(record));
    this.#unsavedDiscards.delete(recordId);
  }
}
