/** What is stored of a session, and what a request does to that. Only a request replaces it. */
import { resolve } from "node:path";
import { whichCommand } from "which-command";
import {
  canonical,
  expandHome,
  explainErrno,
  isFolder,
  programOf,
  type LeaseHost,
  type TreeReport,
} from "../../leases/internal.ts";
import { errorMessage } from "../../platform/errors.ts";
import type { SessionOwnerFields } from "../../visibility/index.ts";
import type { Acpx } from "../acpx/acpx.ts";
import type { Plan } from "../acpx/connection.ts";
import { handleOf, nameOf } from "../acpx/handles.ts";
import { commandOf, identityOf, isDiscarded, withEnv } from "../acpx/store.ts";
import type {
  AcpRuntimeEnsureInput,
  AcpRuntimeHandle,
  AcpSessionRecord,
  ControlledRuntime,
} from "../acpx/types.ts";
import type { Settings } from "../options.ts";
import type { AcpSessionOwner } from "../owners/owner-store.ts";
import { resolveOwner } from "../owners/owner.ts";
import {
  commandNow,
  isNamedBy,
  isSameAgent,
  isSameFolder,
  type ConversationName,
  type Identity,
} from "../records/identity.ts";
import { wordsOf } from "../records/stored-command.ts";
import type { SessionState } from "../state.ts";
import { discardedError, inUseError, replacedError, startFailure } from "./errors.ts";
import type { Operation } from "./operation.ts";

export type EnsureSessionInput = AcpRuntimeEnsureInput & SessionOwnerFields;

/** `reset` forgets the conversation. `discard` also tells the agent so, if it can be told. */
export type CloseKind = "release" | "reset" | "discard";

export type Stores = { state: SessionState; host: LeaseHost; settings: Settings; acpx: Acpx };

type Request = {
  /** With what it left out filled in. */
  input: EnsureSessionInput & { cwd: string };
  owner: AcpSessionOwner;
  /** The stored conversation, unless the request names another. */
  continues?: AcpSessionRecord;
};

export class Conversation {
  readonly key: string;
  readonly isOneShot: boolean;
  /** ACPX's record. A one-shot run has none until it is open. */
  recordId: string | undefined;
  #lastSeen: Identity | undefined;
  /** The variables of the last ensure that gave any. */
  #env: Record<string, string> | undefined;
  readonly #stores: Stores;

  constructor(stores: Stores, { key, recordId, isOneShot }: ConversationName) {
    this.#stores = stores;
    this.key = key;
    this.recordId = recordId;
    this.isOneShot = isOneShot;
  }

  /** False once the conversation that a handle names has been replaced. */
  isNamedBy(name: ConversationName): boolean {
    const { records, owners } = this.#stores.state;
    try {
      this.#lastSeen = this.recordId === undefined ? undefined : records.find(this.recordId);
      const current = this.#lastSeen;
      return !current || isNamedBy(name, current, () => owners.notesOn(this.key, current));
    } catch {
      // A close has to work with no file descriptor free.
      return !this.#lastSeen || isNamedBy(name, this.#lastSeen, () => ({}));
    }
  }

  assertNamedBy(name: ConversationName): void {
    if (!this.isNamedBy(name)) throw replacedError(this.key);
  }

  /** Changes nothing. Throws if the request contradicts the session's owner. */
  async examine(given: EnsureSessionInput): Promise<Request> {
    const { state, host, acpx } = this.#stores;
    const owner = resolveOwner(state, host.observer.gatewayInstanceId, this.key, given);
    const record = await this.#load();
    const folder = given.cwd?.trim() ? resolve(expandHome(given.cwd.trim())) : undefined;
    if (!record || isDiscarded(record))
      return { input: { ...given, cwd: folder ?? acpx.cwd }, owner };

    const notes = state.owners.notesOn(this.key, identityOf(record));
    const sessionIds = [record.acpSessionId, ...(notes.formerSessionIds ?? [])];
    const isSame =
      sessionIds.includes(given.resumeSessionId || record.acpSessionId) &&
      isSameFolder(record.cwd, notes, folder ?? record.cwd) &&
      isSameAgent(commandOf(record), notes, given.agent, acpx.agents);
    const input = { ...given, cwd: folder ?? record.cwd };
    return { input, owner, continues: isSame ? record : undefined };
  }

  /** Starts no agent: its next turn does. */
  async reopen({ input, owner }: Request, record: AcpSessionRecord): Promise<AcpRuntimeHandle> {
    // An agent may file a conversation under its folder's name, so that stays while it leads there.
    const hasMoved = canonical(record.cwd) !== canonical(input.cwd);
    if (hasMoved) record.cwd = input.cwd;
    const env = (this.#env = input.sessionOptions?.env ?? this.#env);
    if (record.closed || hasMoved || withEnv(record, env) !== record) {
      const open = { cwd: record.cwd, closed: false, closedAt: undefined };
      const { store } = this.#stores.acpx;
      await store.update(record.acpxRecordId, (stored) => withEnv({ ...stored, ...open }, env));
    }
    const { createdAt } = (this.#lastSeen = identityOf(record));
    const conversation = { createdAt, folder: canonical(record.cwd) };
    const { key: sessionKey, recordId } = this;
    await this.#stores.state.owners.update({
      sessionKey,
      agent: input.agent,
      recordId,
      owner,
      conversation,
    });
    return handleOf(record, input.agent, input.mode);
  }

  /** What can be known of a new agent before the one that it replaces is ended. */
  async assertStartable({ input: { agent, cwd, sessionOptions } }: Request): Promise<void> {
    const { acpx } = this.#stores;
    const [program = "", ...args] = wordsOf(acpx.agents.resolve(agent));
    const path = acpx.options.agentProcessEnv?.PATH ?? sessionOptions?.env?.PATH;
    if (isFolder(cwd) && (await whichCommand(program, { cwd, path }))) return;
    const error = explainErrno("ENOENT", { command: [program, ...args], cwd });
    error.message = startFailure(agent, programOf([program, ...args]), error.message);
    throw error;
  }

  /** Has ACPX launch the agent, and open a conversation in place of any that is stored. */
  async begin(
    runtime: ControlledRuntime,
    { input, owner }: Request,
    operation: Operation,
  ): Promise<AcpRuntimeHandle> {
    this.#env = undefined;
    const { recordId } = nameOf(await runtime.ensureSession(input));
    this.recordId = recordId;
    const record = await this.#load();
    if (!record) throw new Error("its record could not be read back.");
    const { createdAt } = (this.#lastSeen = identityOf(record));
    const isAdopted = input.resumeSessionId ? true : undefined;
    await this.#stores.state.owners.update({
      ...{ sessionKey: this.key, agent: input.agent, recordId, owner },
      leaseId: operation.agent?.tree.lease.leaseId,
      conversation: { createdAt, isAdopted, folder: canonical(record.cwd) },
    });
    if (operation.failure !== undefined) operation.signal.throwIfAborted();
    return handleOf(record, input.agent, input.mode);
  }

  /** How an agent is to be launched for an operation. */
  async planFor({ kind, request }: Operation): Promise<Plan> {
    const { state, acpx } = this.#stores;
    const { key, isOneShot } = this;
    const plan = { key, isOneShot, isNew: kind === "ensure", readEnv: () => this.#env };
    const record = plan.isNew ? undefined : await this.#load();
    if (!record) {
      const agent = request?.agent ?? acpx.options.probeAgent;
      return { ...plan, agent, sessionId: request?.resumeSessionId };
    }
    if (isDiscarded(record)) throw discardedError(key);
    const { agent } = state.owners.notesOn(key, identityOf(record));
    const command = commandNow(commandOf(record), agent, acpx.agents);
    return { ...plan, agent, sessionId: record.acpSessionId, command };
  }

  async canTellAgent(): Promise<boolean> {
    const record = await this.#load().catch(() => undefined);
    return !!record?.agentCapabilities?.sessionCapabilities?.close && !isDiscarded(record);
  }

  /** Of a discard. */
  async tellAgent(runtime: ControlledRuntime, operation: Operation): Promise<void> {
    const { key: sessionKey, recordId: acpxRecordId } = this;
    const handle = { sessionKey, backend: "acpx", runtimeSessionName: sessionKey, acpxRecordId };
    try {
      await runtime.close({ handle, reason: "", discardPersistentState: true });
    } catch (error) {
      // The message of an agent that did not start has its stderr, which no event may hold.
      const why = operation.agent?.tree.isConfirmed ? errorMessage(error) : "it did not start";
      const reason = operation.hide(`the agent did not confirm the discard: ${why}`);
      this.#stores.state.emit({ type: "problem", sessionKey, reason });
    }
  }

  /** `reports` are the close's. A conversation that another host is running is left as it is. */
  async markClosed(kind: CloseKind, reports: TreeReport[]): Promise<void> {
    const { state, acpx } = this.#stores;
    const hosted = this.isOneShot ? undefined : reports.find(({ outcome }) => outcome === "hosted");
    const lease = hosted && state.leases.find(hosted.leaseId ?? "");
    if (lease?.state === "open") throw inUseError(lease);
    if (this.recordId !== undefined) await acpx.store.close(this.recordId, kind !== "release");
  }

  async #load(): Promise<AcpSessionRecord | undefined> {
    return this.recordId === undefined ? undefined : this.#stores.acpx.store.load(this.recordId);
  }
}
