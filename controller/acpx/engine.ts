import { AsyncLocalStorage } from "node:async_hooks";
import { resolve } from "node:path";
import {
  AcpxRuntime,
  createAgentRegistry,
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
import { createSessionStore } from "./session-store.ts";
import { isCommandOf, wordsOf, type AgentCommand } from "./stored-command.ts";
import type { AcpxOptions } from "./types.ts";
import { Work } from "./work.ts";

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
  readonly work: Work;
  readonly #launches: Launches;
  readonly #cwd: string;
  readonly #agents: AcpAgentRegistry;
  /** ACPX's registry is not told which session it resolves an agent for. */
  readonly #storedCommand = new AsyncLocalStorage<AgentCommand | undefined>();

  constructor(state: State, launches: Launches, options: AcpxOptions) {
    this.#launches = launches;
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
    this.work = new Work(this.acpx, launches);
  }

  /** ACPX resets a record whose command differs by a character, so it is shown the stored one. */
  async ensure(input: AcpRuntimeEnsureInput): Promise<AcpRuntimeHandle> {
    const record = input.mode === "persistent" && (await this.store.load(input.sessionKey.trim()));
    if (record && this.#continues(record, input)) {
      return this.#storedCommand.run(commandOf(record), () => this.acpx.ensureSession(input));
    }
    // ACPX would stop the old tree with no regard for the keep rule. A busy one it leaves alone.
    if (record && this.work.isIdle(record.acpxRecordId)) {
      const replaced = this.#launches.where(({ recordId }) => recordId === record.acpxRecordId);
      await Promise.all(replaced.map((launch) => launch.stop("its session is being replaced")));
    }
    return this.acpx.ensureSession(input);
  }

  cwdOf(input: AcpRuntimeEnsureInput): string {
    return resolve(input.cwd?.trim() || this.#cwd);
  }

  /** Only the program, since arguments can hold secrets. */
  programOf(agent: string): string {
    return wordsOf(this.#agents.resolve(agent))[0] ?? agent;
  }

  #continues(record: AcpSessionRecord, input: AcpRuntimeEnsureInput): boolean {
    return (
      record.acpx?.reset_on_next_ensure !== true &&
      resolve(record.cwd) === this.cwdOf(input) &&
      (input.resumeSessionId || record.acpSessionId) === record.acpSessionId &&
      isCommandOf(commandOf(record), input.agent, this.#agents.resolve(input.agent))
    );
  }
}

function commandOf(record: AcpSessionRecord): AgentCommand {
  return record.agentArgv ?? record.agentCommand;
}
