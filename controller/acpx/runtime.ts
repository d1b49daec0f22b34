import { AsyncLocalStorage } from "node:async_hooks";
import { resolve } from "node:path";
import {
  AcpxRuntime,
  createAgentRegistry,
  type AcpAgentRegistry,
  type AcpRuntimeEnsureInput,
  type AcpRuntimeHandle,
  type AcpSessionRecord,
} from "acpx/runtime";
import { splitOnWindows } from "../../platform/agent-line.ts";
import type { Launches } from "../live/launches.ts";
import { Operation } from "../live/operation.ts";
import type { SessionState } from "../state.ts";
import { takeOverProcesses } from "./client.ts";
import { followSession, type Conversation } from "./resume.ts";
import { interceptClients } from "./seam.ts";
import { SessionStore } from "./session-store.ts";
import { isCommandOf, type AgentCommand } from "./stored-command.ts";
import { ActiveTurns } from "./turns.ts";
import type { AcpxOptions } from "./types.ts";

/** The real ACPX runtime, with every process under a lease. */
export class LeasedRuntime {
  readonly acpx: AcpxRuntime;
  readonly store: SessionStore;
  readonly turns: ActiveTurns;
  /** By record id, from a session's launch until its close. */
  readonly conversations = new Map<string, Conversation>();
  readonly #cwd: string;
  readonly #agents: AcpAgentRegistry;
  /** ACPX's registry is not told which session it resolves an agent for. */
  readonly #storedCommand = new AsyncLocalStorage<AgentCommand | undefined>();

  static async create(
    state: SessionState,
    launches: Launches,
    options: AcpxOptions,
  ): Promise<LeasedRuntime> {
    const runtime = new LeasedRuntime(state, launches, options);
    await interceptClients(runtime.acpx, (client) => {
      const operation = Operation.current;
      if (!operation) throw new Error("ACPX tried to launch an agent that nobody had asked for.");
      const findRecord = (): AcpSessionRecord | undefined => runtime.store.inUse.get(operation);
      takeOverProcesses(client, operation, launches);
      followSession(client, operation, {
        state,
        findRecord,
        conversation: runtime.#conversationOf(operation),
      });
    });
    return runtime;
  }

  private constructor(state: SessionState, launches: Launches, options: AcpxOptions) {
    this.#cwd = options.cwd ?? process.cwd();
    this.#agents = options.agentRegistry ?? createAgentRegistry({ overrides: options.agents });
    this.store = new SessionStore(state);
    this.acpx = new AcpxRuntime({
      ...options,
      cwd: this.#cwd,
      permissionMode: options.permissionMode ?? "approve-reads",
      terminal: options.terminal ?? false,
      sessionStore: this.store,
      agentRegistry: {
        resolve: (agent) => this.#storedCommand.getStore() ?? this.#commandFor(agent),
        list: () => this.#agents.list(),
      },
    });
    this.turns = new ActiveTurns(this.acpx, launches);
  }

  /** ACPX resets a record whose command differs by a character, so it is shown the stored one. */
  async ensure(input: AcpRuntimeEnsureInput): Promise<AcpRuntimeHandle> {
    const recordId = input.sessionKey.trim();
    const record = input.mode === "persistent" && (await this.store.load(recordId));
    if (record && this.#continues(record, input)) {
      return this.#storedCommand.run(commandOf(record), () => this.acpx.ensureSession(input));
    }
    const handle = await this.acpx.ensureSession(input);
    if (input.mode === "persistent") this.store.unsavedDiscards.delete(recordId);
    return handle;
  }

  /** A one-shot run has no id yet, and ACPX gives it a new conversation if its own will not load. */
  #conversationOf({ purpose: { recordId } }: Operation): Conversation {
    if (recordId === undefined) return {};
    const conversation = this.conversations.get(recordId) ?? {};
    this.conversations.set(recordId, conversation);
    return conversation;
  }

  #commandFor(agent: string): AgentCommand {
    return splitOnWindows(this.#agents.resolve(agent));
  }

  #continues(record: AcpSessionRecord, input: AcpRuntimeEnsureInput): boolean {
    return (
      record.acpx?.reset_on_next_ensure !== true &&
      resolve(record.cwd) === resolve(input.cwd?.trim() || this.#cwd) &&
      (input.resumeSessionId || record.acpSessionId) === record.acpSessionId &&
      isCommandOf(commandOf(record), input.agent, this.#commandFor(input.agent))
    );
  }
}

function commandOf(record: AcpSessionRecord): AgentCommand {
  return record.agentArgv ?? record.agentCommand;
}
