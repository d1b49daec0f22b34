/** What is stored of a session, and what a request does to that. Only a request replaces it. */
import { resolve } from "node:path";
import type { AcpRuntimeEnsureInput, AcpSessionRecord, AcpSessionStore } from "acpx/runtime";
import { canonical, expandHome } from "../leases/internal.ts";
import { resolveOwner, type AcpSessionOwner } from "../owners/index.ts";
import type { SessionOwnerFields } from "../visibility/index.ts";
import { commandNow, isNamedBy, isSameAgent, isSameFolder } from "./identity.ts";
import type { Agents, ConversationName } from "./identity.ts";
import type { RecordSummary } from "./records.ts";
import type { SessionState } from "./state.ts";
import {
  commandOf,
  identityOf,
  isDiscarded,
  withCommand,
  withEnv,
  type RecordStore,
} from "./store.ts";
import { createWriter } from "./writer.ts";

export { StoreError } from "./writer.ts";

export type EnsureSessionInput = AcpRuntimeEnsureInput & SessionOwnerFields;

export type Request = {
  /** With the folder filled in, if the caller left it out. */
  input: EnsureSessionInput & { cwd: string };
  owner: AcpSessionOwner;
  /** The stored conversation, unless the request names another. */
  continues?: AcpSessionRecord;
};

/** A conversation that an agent can be started for. The record has the agent's present command. */
export type Stored = { record: AcpSessionRecord; agent?: string; isAdopted?: boolean };

type Sources = { state: SessionState; store: RecordStore; agents: Agents; cwd: string };

export class Conversation {
  readonly key: string;
  readonly isOneShot: boolean;
  #recordId: string | undefined;
  #lastSeen: Pick<RecordSummary, "createdAt" | "sessionId" | "isDiscarded"> | undefined;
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

  /** Whether the conversation that a handle names is still stored, discarded, or replaced. */
  statusOf(name: ConversationName): "current" | "discarded" | "replaced" {
    const { records, owners } = this.#sources.state;
    try {
      this.#lastSeen = this.#recordId === undefined ? undefined : records.find(this.#recordId);
    } catch {
      // A close has to work with no file descriptor free, so the last reading has to do.
    }
    const stored = this.#lastSeen;
    if (stored && !isNamedBy(name, stored, () => owners.notesOn(this.key, stored)))
      return "replaced";
    return stored?.isDiscarded ? "discarded" : "current";
  }

  /** Changes nothing. Throws if the request contradicts the session's owner. */
  async examine(given: EnsureSessionInput, gatewayInstanceId: string): Promise<Request> {
    const { state, agents, cwd } = this.#sources;
    const owner = resolveOwner(state, gatewayInstanceId, this.key, given);
    const record = await this.#load();
    const folder = given.cwd?.trim() ? resolve(expandHome(given.cwd.trim())) : undefined;
    if (!record || isDiscarded(record)) return { input: { ...given, cwd: folder ?? cwd }, owner };

    const notes = state.owners.notesOn(this.key, identityOf(record));
    const sessionIds = [record.acpSessionId, ...(notes.formerSessionIds ?? [])];
    const isSame =
      sessionIds.includes(given.resumeSessionId || record.acpSessionId) &&
      isSameFolder(record.cwd, notes, folder ?? record.cwd) &&
      isSameAgent(commandOf(record), notes, given.agent, agents);
    const input = { ...given, cwd: folder ?? record.cwd };
    return { input, owner, continues: isSame ? record : undefined };
  }

  /** Starts no agent: the next turn does. */
  async reopen(request: Request, record: AcpSessionRecord): Promise<AcpSessionRecord> {
    const { cwd: wanted, sessionOptions } = request.input;
    // An agent may file a conversation under its folder's name, so the name stays while it leads there.
    const cwd = canonical(record.cwd) === canonical(wanted) ? record.cwd : wanted;
    const env = (this.#env = sessionOptions?.env ?? this.#env);
    if (record.closed || cwd !== record.cwd || withEnv(record, env) !== record) {
      const open = { cwd, closed: false, closedAt: undefined };
      const { store } = this.#sources;
      await store.update(record.acpxRecordId, (stored) => withEnv({ ...stored, ...open }, env));
    }
    return this.#noteOpen(request, { ...record, cwd });
  }

  /** Called once ACPX has stored the record of a new conversation. */
  async noteBegun(
    request: Request,
    recordId: string | undefined,
    leaseId: string,
  ): Promise<AcpSessionRecord> {
    this.#recordId = recordId;
    const record = await this.#load();
    if (!record) throw new Error("its record could not be read back.");
    return this.#noteOpen(request, record, leaseId);
  }

  noteLease(leaseId: string): Promise<void> {
    const { key: sessionKey, recordId } = this;
    return this.#sources.state.owners.update({ sessionKey, recordId, leaseId });
  }

  /** Throws unless the conversation that the handle names can go on. */
  async read(name: ConversationName): Promise<Stored> {
    const { state, agents } = this.#sources;
    const record = await this.#load();
    if (!record) throw new Error(`ACP session not found: ${this.#recordId}`);
    const notes = state.owners.notesOn(this.key, identityOf(record));
    if (!isNamedBy(name, identityOf(record), () => notes)) throw replacedError(this.key);
    if (isDiscarded(record)) throw discardedError(this.key);
    const { agent, isAdopted } = notes;
    const command = commandNow(commandOf(record), agent, agents);
    return { record: command ? withCommand(record, command) : record, agent, isAdopted };
  }

  /** For an agent that resumes this record, or that begins a new conversation if there is none. */
  createWriter(resumed?: AcpSessionRecord): AcpSessionStore {
    this.#env = undefined;
    return createWriter(this.#sources, this.key, () => this.#env, resumed);
  }

  archiveLost(record: AcpSessionRecord): Promise<string> {
    return this.#sources.store.archiveLost(record, this.key);
  }

  async markClosed(discards: boolean): Promise<void> {
    if (this.#recordId !== undefined) await this.#sources.store.close(this.#recordId, discards);
  }

  /** `leaseId` is that of the agent that has begun the conversation, if it is a new one. */
  async #noteOpen(
    { input, owner }: Request,
    record: AcpSessionRecord,
    leaseId?: string,
  ): Promise<AcpSessionRecord> {
    const { createdAt } = (this.#lastSeen = { ...identityOf(record), isDiscarded: false });
    const isAdopted = leaseId !== undefined && !!input.resumeSessionId;
    await this.#sources.state.owners.update({
      ...{ sessionKey: this.key, agent: input.agent, recordId: this.#recordId, owner },
      ...(leaseId !== undefined && { leaseId }),
      conversation: { createdAt, folder: canonical(record.cwd), ...(isAdopted && { isAdopted }) },
    });
    return record;
  }

  async #load(): Promise<AcpSessionRecord | undefined> {
    return this.#recordId === undefined ? undefined : this.#sources.store.load(this.#recordId);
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
