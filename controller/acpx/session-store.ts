import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { createFileSessionStore, type AcpSessionRecord, type AcpSessionStore } from "acpx/runtime";
import { makePrivateFolder } from "../../leases/store/files.ts";
import { retryWhileBusy } from "../../platform/busy-file.ts";
import { Operation } from "../live/operation.ts";
import type { SessionState } from "../state.ts";

export function discarded(sessionKey: string): Error {
  return new Error(`Session "${sessionKey}" was discarded. Open it again with ensureSession.`);
}

/** ACPX's own file store, but it loses no conversation, and brings back none that was discarded. */
export class SessionStore implements AcpSessionStore {
  /** The ids of the records whose discard could not be written down. */
  readonly unsavedDiscards = new Set<string>();
  /** The record that each turn or control works on. */
  readonly inUse = new WeakMap<Operation, AcpSessionRecord>();
  readonly #state: SessionState;

  constructor(state: SessionState) {
    this.#state = state;
  }

  async load(recordId: string): Promise<AcpSessionRecord | undefined> {
    const record = await this.#filesOf(recordId).load(recordId);
    if (record && this.unsavedDiscards.has(recordId)) {
      record.acpx = { ...record.acpx, reset_on_next_ensure: true };
    }
    const operation = Operation.current;
    if (!record || !operation?.usesAgentOf(recordId)) return record;
    // ACPX honours a discard only in an ensure.
    const isDiscarded = record.acpx?.reset_on_next_ensure && operation.purpose.kind !== "discard";
    if (isDiscarded && !operation.signal.aborted) throw discarded(record.name ?? recordId);
    this.inUse.set(operation, record);
    return record;
  }

  async save(record: AcpSessionRecord): Promise<void> {
    await this.#archiveIfReplaced(record);
    await retryWhileBusy(() => this.#filesOf(record.acpxRecordId).save(record));
  }

  #filesOf(recordId: string): AcpSessionStore {
    return createFileSessionStore({ stateDir: this.#state.records.locate(recordId).stateDir });
  }

  /** ACPX resets a session by saving a new, empty record over the old one. */
  async #archiveIfReplaced(next: AcpSessionRecord): Promise<void> {
    const { path: current } = this.#state.records.locate(next.acpxRecordId);
    if (next.messages.length > 0 || !existsSync(current)) return;
    const previous = await this.#filesOf(next.acpxRecordId).load(next.acpxRecordId);
    if (previous?.messages.length === 0) return;

    // Of the conversations that were discarded on purpose, only a session's last is kept.
    const folder = join(this.#state.path, "archive");
    const path = previous?.acpx?.reset_on_next_ensure
      ? join(folder, "discarded", basename(current))
      : join(folder, `${new Date().toISOString().slice(0, 10)}-${randomUUID()}.json`);
    await makePrivateFolder(dirname(path));
    await retryWhileBusy(() => copyFile(current, path));
    const reason = previous ? "its conversation is being replaced" : "it could not be read";
    this.#state.emit({ type: "archived", sessionKey: next.name, path, reason });
  }
}
