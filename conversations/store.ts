import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { AcpSessionRecord, AcpSessionStore } from "acpx/runtime";
import { Queue } from "../leases/internal.ts";
import { retryWhileBusy } from "../platform/busy-file.ts";
import { Archive } from "./archive.ts";
import { findDrafts, removeAll } from "./drafts.ts";
import type { Identity } from "./identity.ts";
import type { SessionState } from "./state.ts";
import type { AgentCommand } from "./stored-command.ts";

/** ACPX quotes any other word of a command. */
const PLAIN_WORD = /^[\w@%+=:,./^~-]+$/;

/** ACPX's own file store, but it loses no conversation, and brings back none that was discarded. */
export class RecordStore implements AcpSessionStore {
  /** The ids of the records whose discard could not be written down. */
  readonly #unsavedDiscards = new Set<string>();
  readonly #writes = new Queue();
  readonly #archive: Archive;
  readonly #state: SessionState;
  readonly #openFiles: (options: { stateDir: string }) => AcpSessionStore;

  constructor(state: SessionState, openFiles: (options: { stateDir: string }) => AcpSessionStore) {
    this.#openFiles = openFiles;
    this.#state = state;
    this.#archive = new Archive(state);
  }

  async load(recordId: string): Promise<AcpSessionRecord | undefined> {
    const record = await this.#filesOf(recordId).load(recordId);
    if (!record) return undefined;
    if (this.#unsavedDiscards.has(recordId)) return withDiscard(record, true);
    const isRestored =
      isDiscarded(record) && (await this.#archive.holdsCopyOf(this.#pathOf(recordId)));
    return isRestored ? withDiscard(record, undefined) : record;
  }

  save(record: AcpSessionRecord): Promise<void> {
    return this.#writes.run(() => this.#write(record), record.acpxRecordId);
  }

  /** Changes what is stored now, which a running turn may be adding to. */
  update(recordId: string, change: (stored: AcpSessionRecord) => AcpSessionRecord): Promise<void> {
    return this.#writes.run(async () => {
      const record = await this.load(recordId);
      if (record) await this.#write(change(record));
      else this.#unsavedDiscards.delete(recordId);
    }, recordId);
  }

  async close(recordId: string, discards: boolean): Promise<void> {
    if (discards) this.#unsavedDiscards.add(recordId);
    const closed = { closed: true, closedAt: new Date().toISOString() };
    await this.update(recordId, (record) =>
      withEnv({ ...record, ...closed }, discards ? {} : undefined),
    );
    // A write that was cut off may still hold the session's variables.
    if (discards) await removeAll(findDrafts(this.#state).of(recordId));
  }

  /** Of the conversations that were discarded on purpose, only a session's last is kept. */
  async archiveBeforeReplacing(recordId: string, sessionKey: string): Promise<void> {
    const source = this.#pathOf(recordId);
    if (!existsSync(source)) return;
    const record = await this.load(recordId);
    const isEmpty = (stored: AcpSessionRecord): boolean =>
      stored.messages.length === 0 &&
      !this.#state.owners.notesOn(sessionKey, identityOf(stored)).isAdopted;
    if (record && isEmpty(record)) return;

    const reason = record ? "its conversation is being replaced" : "it could not be read";
    if (record && isDiscarded(record))
      await this.#archive.keepDiscarded(source, sessionKey, reason);
    else
      await this.#archive.keep(source, { day: new Date(), id: randomUUID(), sessionKey, reason });
  }

  /** Archives it permanently: the next discard would overwrite the usual copy. Resolves to the path. */
  archiveLost({ acpxRecordId, createdAt }: AcpSessionRecord, sessionKey: string): Promise<string> {
    const id = createHash("sha256")
      .update(`${acpxRecordId} ${createdAt}`)
      .digest("hex")
      .slice(0, 32);
    const reason = "its agent can no longer resume it";
    const day = new Date(Date.parse(createdAt) || 0);
    return this.#archive.keep(this.#pathOf(acpxRecordId), { day, id, sessionKey, reason });
  }

  async #write(record: AcpSessionRecord): Promise<void> {
    await retryWhileBusy(() => this.#filesOf(record.acpxRecordId).save(record));
    this.#unsavedDiscards.delete(record.acpxRecordId);
  }

  #pathOf(recordId: string): string {
    return this.#state.records.locate(recordId).path;
  }

  #filesOf(recordId: string): AcpSessionStore {
    return this.#openFiles({ stateDir: this.#state.records.locate(recordId).stateDir });
  }
}

export function identityOf({ createdAt, acpSessionId }: AcpSessionRecord): Identity {
  return { createdAt: Date.parse(createdAt) || 0, sessionId: acpSessionId };
}

export function isDiscarded({ acpx }: AcpSessionRecord): boolean {
  return acpx?.reset_on_next_ensure === true;
}

export function hasAnswer({ messages }: AcpSessionRecord): boolean {
  return messages.some((message) => message !== "Resume" && "Agent" in message);
}

export function commandOf({ agentArgv, agentCommand }: AcpSessionRecord): AgentCommand {
  return agentArgv ?? agentCommand;
}

/** Spells the command as ACPX would, so that plain ACPX still recognises the record. */
export function withCommand(record: AcpSessionRecord, command: AgentCommand): AcpSessionRecord {
  if (typeof command === "string")
    return { ...record, agentCommand: command, agentArgv: undefined };
  const words = command.map((word) => (PLAIN_WORD.test(word) ? word : JSON.stringify(word)));
  return { ...record, agentCommand: words.join(" "), agentArgv: command };
}

/** Replaces the record's variables, if any are given. */
export function withEnv(record: AcpSessionRecord, env?: Record<string, string>): AcpSessionRecord {
  if (!env || isDeepStrictEqual(env, record.acpx?.session_options?.env ?? {})) return record;
  const options = {
    ...record.acpx?.session_options,
    env: Object.keys(env).length > 0 ? env : undefined,
  };
  return { ...record, acpx: { ...record.acpx, session_options: options } };
}

function withDiscard(record: AcpSessionRecord, reset: true | undefined): AcpSessionRecord {
  return { ...record, acpx: { ...record.acpx, reset_on_next_ensure: reset } };
}
