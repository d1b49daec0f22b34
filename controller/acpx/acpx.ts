import { resolve } from "node:path";
import {
  AcpRuntimeError,
  AcpxRuntime,
  createAgentRegistry,
  type AcpRuntimeOptions,
  type AcpSessionStore,
} from "acpx/runtime";
import { expandHome, type LeaseHost } from "../../leases/internal.ts";
import { splitOnWindows } from "../../platform/agent-line.ts";
import type { Command } from "../../platform/types.ts";
import type { Settings } from "../options.ts";
import type { Agents } from "../records/identity.ts";
import { commandToRun, wordsOf } from "../records/stored-command.ts";
import type { SessionState } from "../state.ts";
import { Connection, type Driver, type Plan } from "./connection.ts";
import type { PrepareLaunch } from "./launch.ts";
import { checkSeam } from "./seam.ts";
import { RecordStore } from "./store.ts";
import type { AcpxOptions, ControlledRuntime } from "./types.ts";

export function shutDownError(): Error {
  return new AcpRuntimeError("ACP_BACKEND_UNAVAILABLE", "The controller has shut down.");
}

/** How each agent is run with these options. */
export function commandsOf(options: AcpxOptions): (agent: string) => Command {
  const agents = agentsOf(options);
  return (agent) => commandToRun(wordsOf(agents.resolve(agent)));
}

function agentsOf(options: AcpxOptions): Agents {
  const registry = options.agentRegistry ?? createAgentRegistry({ overrides: options.agents });
  return {
    resolve: (agent) => splitOnWindows(registry.resolve(agent)),
    list: () => registry.list(),
  };
}

type Hosting = {
  state: SessionState;
  host: LeaseHost;
  settings: Settings;
  prepareLaunch?: PrepareLaunch;
};

/** ACPX as a controller has it. Each agent gets a runtime of its own, which goes when it does. */
export class Acpx {
  readonly options: AcpxOptions;
  readonly cwd: string;
  readonly agents: Agents;
  readonly store: RecordStore;
  /** For the calls that need no agent. */
  readonly reader: Pick<
    ControlledRuntime,
    "findSession" | "getCapabilities" | "getStatus" | "shutdown"
  >;
  readonly #hosting: Hosting;

  static async create(hosting: Hosting, options: AcpxOptions): Promise<Acpx> {
    const acpx = new Acpx(hosting, options);
    await checkSeam(acpx.#createRuntime(acpx.store));
    return acpx;
  }

  private constructor(hosting: Hosting, options: AcpxOptions) {
    this.#hosting = hosting;
    this.options = options;
    this.cwd = resolve(expandHome(options.cwd ?? ""));
    this.agents = agentsOf(options);
    this.store = new RecordStore(hosting.state);
    this.reader = this.#createRuntime(this.store);
  }

  connect(driver: Driver, plan: Plan): Promise<Connection> {
    const context = { ...this.#hosting, store: this.store, driver, plan };
    return Connection.open(context, (store) => this.#createRuntime(store));
  }

  #createRuntime(sessionStore: AcpSessionStore): AcpxRuntime {
    const { options, cwd, agents: agentRegistry } = this;
    return new AcpxRuntime({
      ...(options as Partial<AcpRuntimeOptions>),
      ...{ cwd, sessionStore, agentRegistry },
      permissionMode: options.permissionMode ?? "approve-reads",
      terminal: options.terminal ?? false,
      // Its timers cancel nothing, and run on while the host is frozen. The session has its own.
      timeoutMs: undefined,
    });
  }
}
