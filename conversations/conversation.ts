/** What is stored of a session, and what a request does to that. Only a request replaces it. */
import { createHash } from "node:crypto";
import { resolve } from "node:path";
import type { AcpRuntimeEnsureInput, AcpSessionRecord, AcpSessionStore } from "acpx/runtime";
import { canonical, expandHome, type LeaseHost } from "../leases/internal.ts";
import { resolveOwner, type AcpSessionOwner } from "../owners/index.ts";
import type { SessionOwnerFields } from "../visibility/index.ts";
import { archive, nameOfCopy } from "./archive.ts";
import { commandNow, isNamedBy, isSameAgent, isSameFolder } from "./identity.ts";
import type { Agents, ConversationName } from "./identity.ts";
import { Journal } from "./journal.ts";
import {
  identityOf,
  isDiscarded,
  reopened,
  withCommand,
  withEnv,
  type Identity,
} from "./record.ts";
import type { SessionState } from "./state.ts";
import type { RecordStore } from "./store.ts";
import { createWriter } from "./writer.ts";

export type EnsureSessionInput = AcpRuntimeEnsureInput &
  SessionOwnerFields & {
    /** A name by which `ps`, `history` and `stop` know the session too. */
    label?: string;
  };

export type Request = {
  /** With the folder filled in, if the caller left it out. */
  input: EnsureSessionInput & { cwd: string };
  owner: AcpSessionOwner;
  /** The stored conversation, unless the request names another. */
  continues?: AcpSessionRecord;
  /** The request names that conversation by its id, and another folder for it. */
  isMove?: boolean;
};

/** A conversation that an agent can be started for. The record has the agent's present command. */
export type Stored = { record: AcpSessionRecord; agent?: string; isAdopted?: boolean };

export type Sources = {
  state: SessionState;
  host: LeaseHost;
  store: RecordStore;
  agents: Agents;
  cwd: string;
};

export class Conversation {
  readonly key: string;
  readonly isOneShot: boolean;
  #recordId: string | undefined;
  #lastSeen: (Identity & { isDiscarded?: boolean }) | undefined;
  /** The variables of the last ensure that gave any. A running agent's runtime has older ones. */
  #env: Record<string, string> | undefined;
  readonly #sources: Sources;

  constructor(sources: Sources, { key, recordId, isOneShot }: ConversationName) {
    this.#sources = sources;
    this.key = key;
    this.#recordId = recordId;
    this.isOneShot = isOneShot;
  }

  /** A one-shot run has no record until it is open. */
  get recordId(): string | undefined {
    return this.#recordId;
  }

  /** That of the conversation which was stored at the last look. */
  get journal(): Journal {
    return new Journal(this.#sources.state, this.key, this.#lastSeen?.createdAt ?? 0);
  }

  /** Whether the conversation that a handle names is still stored, discarded, or replaced. */
  statusOf(name: ConversationName): "current" | "discarded" | "replaced" {
    const { records, owners } = this.#sources.state;
    try {
      this.#lastSeen = this.#recordId === undefined ? undefined : records.find(this.#recordId);
    } catch {
      // A close has to work with no file descriptor free, so the last reading has to do.
    }
    if (this.#lastSeen && !isNamedBy(name, this.#lastSeen, owners)) return "replaced";
    return this.#lastSeen?.isDiscarded ? "discarded" : "current";
  }

  /** Changes nothing. Throws if the request contradicts the session's owner. */
  async examine(given: EnsureSessionInput): Promise<Request> {
    const { state, host, store, agents, cwd } = this.#sources;
    const owner = resolveOwner(state, host.observer.gatewayInstanceId, this.key, given);
    const record = this.#recordId === undefined ? undefined : await store.load(this.#recordId);
    const folder = given.cwd?.trim() ? resolve(expandHome(given.cwd.trim())) : undefined;
    if (!record || isDiscarded(record)) return { input: { ...given, cwd: folder ?? cwd }, owner };

    const input = { ...given, cwd: folder ?? record.cwd };
    const notes = state.owners.notesOn(this.key, identityOf(record));
    const sessionIds = [record.acpSessionId, ...(notes.formerSessionIds ?? [])];
    const isMove = !isSameFolder(record.cwd, notes, input.cwd);
    const isSame =
      (given.resumeSessionId ? sessionIds.includes(given.resumeSessionId) : !isMove) &&
      isSameAgent(record.agentArgv ?? record.agentCommand, notes, given.agent, agents);
    return isSame ? { input, owner, continues: record, isMove } : { input, owner };
  }

  /** Starts no agent: the next turn does. */
  async reopen(request: Request, record: AcpSessionRecord): Promise<void> {
    const { cwd: wanted, sessionOptions } = request.input;
    // An agent may file a conversation under its folder's name, so the name stays while it leads there.
    const cwd = canonical(record.cwd) === canonical(wanted) ? record.cwd : wanted;
    const env = (this.#env = sessionOptions?.env ?? this.#env);
    if (record.closed || cwd !== record.cwd || withEnv(record, env) !== record) {
      const { store } = this.#sources;
      await store.update(record.acpxRecordId, (stored) =>
        withEnv({ ...reopened(stored), cwd }, env),
      );
    }
    await this.#noteOpen(request, record);
  }

  /** Called once ACPX has stored the record of a new conversation. */
  async noteBegun(request: Request, recordId?: string, leaseId?: string): Promise<void> {
    this.#recordId = recordId;
    const isAdopted = request.input.resumeSessionId ? true : undefined;
    await this.#noteOpen(request, await this.load(), { leaseId, isAdopted });
  }

  /** Called once an agent has resumed the conversation. */
  async noteLease(leaseId: string): Promise<void> {
    const { key: sessionKey, recordId } = this;
    const { owners } = this.#sources.state;
    await this.journal.noteJobsOf(owners.find(sessionKey)?.leaseId);
    await owners.update({ sessionKey, recordId, leaseId });
  }

  async load(): Promise<AcpSessionRecord> {
    const record = await this.#sources.store.load(this.#recordId ?? this.key);
    if (!record) throw new Error(`ACP session not found: ${this.#recordId}`);
    return record;
  }

  /** Throws unless the conversation that the handle names can go on. */
  async read(name: ConversationName): Promise<Stored> {
    const { state, agents } = this.#sources;
    const record = await this.load();
    if (!isNamedBy(name, identityOf(record), state.owners)) throw replacedError(this.key);
    if (isDiscarded(record)) throw discardedError(this.key);
    this.#lastSeen = identityOf(record);
    const { agent, isAdopted } = state.owners.notesOn(this.key, identityOf(record));
    const command = agent && commandNow(record.agentArgv ?? record.agentCommand, agent, agents);
    return { record: command ? withCommand(record, command) : record, agent, isAdopted };
  }

  /** For an agent that resumes this record, or that begins a new conversation if there is none. */
  createWriter(resumed?: AcpSessionRecord): AcpSessionStore {
    this.#env = undefined;
    return createWriter(this.#sources, this.key, () => this.#env, resumed);
  }

  /** Archives it permanently: the next discard would overwrite the usual copy. Resolves to the path. */
  archiveLost({ acpxRecordId: recordId, createdAt }: AcpSessionRecord): Promise<string> {
    const hash = createHash("sha256").update(`${recordId} ${createdAt}`).digest("hex");
    const name = nameOfCopy(Date.parse(createdAt) || 0, hash.slice(0, 32));
    const reason = "its agent can no longer resume it";
    return archive(this.#sources.state, { recordId, sessionKey: this.key, reason, name });
  }

  async markClosed(discards: boolean): Promise<void> {
    if (this.#recordId === undefined) return;
    await this.#sources.store.close(this.#recordId, discards);
    if (discards) await this.journal.forget();
  }

  async #noteOpen(
    { input, owner }: Request,
    record: AcpSessionRecord,
    { leaseId, isAdopted }: { leaseId?: string; isAdopted?: boolean } = {},
  ): Promise<void> {
    const { createdAt } = (this.#lastSeen = identityOf(record));
    const conversation = {
      createdAt,
      folder: canonical(input.cwd),
      ...(isAdopted && { isAdopted }),
    };
    const session = { sessionKey: this.key, agent: input.agent, recordId: this.#recordId, owner };
    await this.#sources.state.owners.update({
      ...session,
      ...(leaseId && { leaseId }),
      conversation,
    });
  }
}

export function discardedError(key: string): Error {
  return new Error(`Session "${key}" was discarded. Open it again with ensureSession.`);
}

export function replacedError(key: string): Error {
  return new Error(
    `This handle's conversation was discarded or replaced, and session "${key}" has another now. ` +
      "Use the handle that ensureSession gave last.",
  );
}
