import { AsyncLocalStorage } from "node:async_hooks";
import { resolve } from "node:path";
import {
  AcpxRuntime,
  createAgentRegistry,
  decodeAcpxRuntimeHandleState,
  encodeAcpxRuntimeHandleState,
  type AcpAgentRegistry,
  type AcpRuntimeEnsureInput,
  type AcpRuntimeHandle,
  type AcpSessionRecord,
  type AcpSessionStore,
} from "acpx/runtime";
import { z } from "zod";
import type { State } from "../context.ts";
import type { Launches } from "../launch/launches.ts";
import { parseInput } from "../options.ts";
import { createHooks } from "./hooks.ts";
import type { RecordSummary } from "./records.ts";
import { createSessionStore } from "./session-store.ts";
import { isCommandOf, wordsOf, type AgentCommand } from "./stored-command.ts";
import type { AcpxOptions } from "./types.ts";

const optionsSchema = z.object({
  agents: z
    .record(z.string(), z.union([z.string().min(1), z.array(z.string()).nonempty()]))
    .optional(),
  cwd: z.string().min(1).optional(),
  permissionMode: z.enum(["approve-all", "approve-reads", "deny-all"]).optional(),
  sessionStore: z.undefined("Not supported: records are kept in stateDir").optional(),
});

export function checkAcpxOptions(options: AcpxOptions): void {
  parseInput(optionsSchema, options, "options");
}

/** The real ACPX runtime, with every launch under a lease. */
export class Engine {
  readonly acpx: AcpxRuntime;
  readonly store: AcpSessionStore;
  readonly #cwd: string;
  readonly #agents: AcpAgentRegistry;
  /** ACPX's registry is not told which session it resolves an agent for. */
  readonly #storedCommand = new AsyncLocalStorage<AgentCommand | undefined>();

  constructor(state: State, launches: Launches, options: AcpxOptions) {
    this.#cwd = options.cwd ?? process.cwd();
    this.#agents = options.agentRegistry ?? createAgentRegistry({ overrides: options.agents });
    this.store = createSessionStore(state, launches);
    this.acpx = new AcpxRuntime({
      ...options,
      cwd: this.#cwd,
      permissionMode: options.permissionMode ?? "approve-reads",
      // ACPX would run an agent's commands as children of the host, outside the agent's tree.
      terminal: options.terminal ?? false,
      sessionStore: this.store,
      processLifecycle: createHooks(launches, options.processLifecycle),
      agentRegistry: {
        resolve: (agent) => this.#storedCommand.getStore() ?? this.#agents.resolve(agent),
        list: () => this.#agents.list(),
      },
    });
  }

  /** ACPX resets a record whose command differs by a character, so it is shown the stored one. */
  async ensure(input: AcpRuntimeEnsureInput): Promise<AcpRuntimeHandle> {
    const record = input.mode === "persistent" && (await this.store.load(input.sessionKey.trim()));
    const stored = record && this.#continues(record, input) ? commandOf(record) : undefined;
    if (stored === undefined) return this.acpx.ensureSession(input);
    return this.#storedCommand.run(stored, () => this.acpx.ensureSession(input));
  }

  /** Only the program, since arguments can hold secrets. */
  programOf(agent: string): string {
    return wordsOf(this.#agents.resolve(agent))[0] ?? agent;
  }

  #continues(record: AcpSessionRecord, input: AcpRuntimeEnsureInput): boolean {
    return (
      record.acpx?.reset_on_next_ensure !== true &&
      resolve(record.cwd) === resolve(input.cwd?.trim() || this.#cwd) &&
      (input.resumeSessionId || record.acpSessionId) === record.acpSessionId &&
      isCommandOf(commandOf(record), input.agent, this.#agents.resolve(input.agent))
    );
  }
}

export function recordIdOf(handle: AcpRuntimeHandle): string {
  const state = decodeAcpxRuntimeHandleState(handle.runtimeSessionName);
  return state?.acpxRecordId ?? handle.acpxRecordId ?? handle.sessionKey;
}

export function handleOf(record: RecordSummary, agent: string): AcpRuntimeHandle {
  const { sessionKey, recordId: acpxRecordId, cwd, mode } = record;
  const state = { name: sessionKey, agent, cwd, mode, acpxRecordId };
  const runtimeSessionName = encodeAcpxRuntimeHandleState(state);
  return { sessionKey, backend: "acpx", runtimeSessionName, cwd, acpxRecordId };
}

function commandOf(record: AcpSessionRecord): AgentCommand {
  return record.agentArgv ?? record.agentCommand;
}
