import type { AcpSessionRecord, AcpSessionStore, AcpxRuntime } from "acpx/runtime";
import {
  causeOf,
  describeFailure,
  settlesWithin,
  type LeaseHost,
  type TreeRequest,
} from "../../leases/internal.ts";
import type { Settings } from "../options.ts";
import { firstIdOf, isFull } from "../records/records.ts";
import type { AgentCommand } from "../records/stored-command.ts";
import type { Agent } from "../session/agent.ts";
import type { Operation } from "../session/operation.ts";
import type { SessionState } from "../state.ts";
import { Choices } from "./choices.ts";
import { takeOverProcesses } from "./client.ts";
import type { PrepareLaunch } from "./launch.ts";
import type { Message } from "./messages.ts";
import { followSession } from "./resume.ts";
import { interceptClients, type Client } from "./seam.ts";
import { hasAnswer, identityOf, withCommand, withEnv, type RecordStore } from "./store.ts";

const MOST_FORMER_IDS = 10;

/** What ACPX needs of its session. */
export type Driver = {
  readonly current: Operation | undefined;
  launch(operation: Operation, request: TreeRequest): Promise<Agent>;
  ready(): void;
  hear(message: Message): void;
};

export type Plan = {
  key: string;
  isOneShot: boolean;
  /** It is to open a conversation, in place of any that is stored. */
  isNew: boolean;
  /** How the stored conversation's agent is run now. */
  command?: AgentCommand;
  agent?: string;
  /** The agent's own id for the conversation that it is to resume. */
  sessionId?: string;
  /** The variables that the session was last opened with, which may be newer than ACPX's copy. */
  readEnv(): Record<string, string> | undefined;
};

type Context = {
  state: SessionState;
  host: LeaseHost;
  settings: Settings;
  store: RecordStore;
  driver: Driver;
  plan: Plan;
  prepareLaunch?: PrepareLaunch;
};

/** An ACPX runtime that serves one session, for as long as one agent lives. */
export class Connection implements AcpSessionStore {
  readonly runtime: AcpxRuntime;
  /** The client whose agent has the session open. */
  #open: { client: Client; agent: Agent; sessionId: string } | undefined;
  /** The very object that ACPX is reconnecting, and will save. */
  #loaded: AcpSessionRecord | undefined;
  /** What the record's file held when it was last read or written. */
  #stored: { sessionId: string; hasAnswer: boolean; messages: unknown[] } | undefined;
  #isClosed = false;
  readonly #choices = new Choices();
  readonly #context: Context;

  static async open(
    context: Context,
    createRuntime: (store: AcpSessionStore) => AcpxRuntime,
  ): Promise<Connection> {
    const connection = new Connection(context, createRuntime);
    // ACPX would launch an agent for each control, and another for the turn.
    await interceptClients(connection.runtime, (create) =>
      connection.#open && connection.isOpen
        ? connection.#open.client
        : connection.#takeOver(create()),
    );
    return connection;
  }

  private constructor(context: Context, createRuntime: (store: AcpSessionStore) => AcpxRuntime) {
    this.#context = context;
    this.runtime = createRuntime(this);
  }

  get isOpen(): boolean {
    if (!this.#open) return false;
    const { client, agent, sessionId } = this.#open;
    return !agent.tree.isEnding && client.hasReusableSession(sessionId);
  }

  /** Whether the agent has only refused a control, and not failed to take its stored settings. */
  isSoundAfter(error: unknown): boolean {
    return (
      this.isOpen && !String(Reflect.get(Object(error) as object, "detailCode")).includes("REPLAY")
    );
  }

  /** Resolves once ACPX has stored all that it held. It can store nothing afterwards. */
  async close(limitMs: number): Promise<void> {
    await settlesWithin(this.runtime.shutdown(), limitMs);
    this.#isClosed = true;
  }

  async load(recordId: string): Promise<AcpSessionRecord | undefined> {
    const { store, plan } = this.#context;
    if (plan.isNew && !this.#stored) return undefined;
    const stored = await store.load(recordId);
    const record = stored && withEnv(stored, plan.readEnv());
    if (record && !this.#stored) this.#noteStored(record);
    return (this.#loaded = record && plan.command ? withCommand(record, plan.command) : record);
  }

  async save(record: AcpSessionRecord): Promise<void> {
    if (this.#isClosed) return;
    const agent = this.#context.driver.current?.agent ?? this.#open?.agent;
    try {
      await this.#save(record);
      if (agent) agent.storeFailure = undefined;
    } catch (error) {
      if (!(error instanceof Error) || causeOf(error) === undefined) throw error;
      const failure = `conversation could not be stored (${describeFailure(error)})`;
      if (agent) agent.storeFailure = `its ${failure}`;
      error.message = `The ${failure}. Mend that in ${this.#context.state.path}, and try again.`;
      throw error;
    }
  }

  async #save(record: AcpSessionRecord): Promise<void> {
    const { store, plan } = this.#context;
    const before = this.#stored;
    const isReplaced = before?.sessionId !== record.acpSessionId && (before?.hasAnswer ?? true);
    if (isReplaced) await store.archiveBeforeReplacing(record.acpxRecordId, plan.key);
    await this.#updateNotes(record);
    const chosen = this.isOpen ? this.#choices.observe(record) : this.#choices.addTo(record);
    await store.save(withEnv(chosen, plan.readEnv()));
    this.#noteStored(record);
  }

  #takeOver(client: Client): Client {
    const { state, host, settings, store, driver, plan, prepareLaunch } = this.#context;
    const operation = driver.current;
    if (!operation) throw new Error("ACPX tried to launch an agent that nobody had asked for.");
    takeOverProcesses(client, operation, {
      ...{ key: plan.key, host, startupTimeoutMs: settings.startupTimeoutMs },
      prepare: async (launch) =>
        prepareLaunch?.({ ...launch, agent: plan.agent, sessionId: plan.sessionId }) ?? launch,
      launch: (request) => driver.launch(operation, request),
      hear: (message) => driver.hear(message),
    });
    const record = plan.isNew && !this.#stored ? undefined : this.#loaded;
    followSession(client, operation, {
      ...{ state, store, record, key: plan.key, isOneShot: plan.isOneShot },
      onOpen: (agent, sessionId) => (this.#open = { client, agent, sessionId }),
      onPrompt: () => driver.ready(),
    });
    this.#choices.watch(client, () => this.isOpen);

    // Only the session ends a sound agent.
    const close = client.close.bind(client);
    client.close = () =>
      this.#open?.client === client && this.isOpen ? Promise.resolve() : close();
    return client;
  }

  /** What ACPX is about to forget: an earlier id of the conversation, or how it began. */
  async #updateNotes(record: AcpSessionRecord): Promise<void> {
    const before = this.#stored;
    const isRenamed = before && before.sessionId !== record.acpSessionId;
    const hasFilled = before && !isFull(before.messages) && isFull(record.messages);
    if (!isRenamed && !hasFilled) return;

    const { state, plan } = this.#context;
    const { createdAt } = identityOf(record);
    const { formerSessionIds = [] } = state.owners.notesOn(plan.key, { createdAt });
    const conversation = {
      createdAt,
      ...(isRenamed && {
        formerSessionIds: [...formerSessionIds, before.sessionId].slice(-MOST_FORMER_IDS),
      }),
      ...(hasFilled && { firstMessageId: firstIdOf(before.messages) }),
    };
    await state.owners.update({ sessionKey: plan.key, conversation });
  }

  #noteStored(record: AcpSessionRecord): void {
    const { acpSessionId: sessionId, messages } = record;
    this.#stored = { sessionId, hasAnswer: hasAnswer(record), messages: [...messages] };
  }
}
