import { resolve } from "node:path";
import {
  AcpxRuntime,
  createAgentRegistry,
  createFileSessionStore,
  type AcpRuntimeOptions,
  type AcpSessionStore,
} from "acpx/runtime";
import {
  commandToRun,
  RecordStore,
  wordsOf,
  type Agents,
  type SessionState,
} from "../conversations/index.ts";
import { expandHome, type LeaseHost } from "../leases/internal.ts";
import { splitOnWindows } from "../platform/agent-line.ts";
import type { Command } from "../platform/types.ts";
import type { PrepareLaunch } from "./launch.ts";
import { checkSeam } from "./seam.ts";
import type { AcpxOptions } from "./types.ts";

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
  settings: { startupTimeoutMs: number };
  prepareLaunch?: PrepareLaunch;
};

/** ACPX as a controller has it. Each agent gets a runtime of its own, which goes when it does. */
export type Acpx = Hosting & {
  options: AcpxOptions;
  cwd: string;
  agents: Agents;
  store: RecordStore;
  /** For the calls that need no agent. */
  reader: Pick<AcpxRuntime, "findSession" | "getCapabilities" | "getStatus" | "shutdown">;
  createRuntime(store: AcpSessionStore): AcpxRuntime;
};

export async function setUpAcpx(hosting: Hosting, options: AcpxOptions): Promise<Acpx> {
  const [cwd, agents] = [resolve(expandHome(options.cwd ?? "")), agentsOf(options)];
  const createRuntime = (sessionStore: AcpSessionStore): AcpxRuntime =>
    new AcpxRuntime({
      ...(options as Partial<AcpRuntimeOptions>),
      ...{ cwd, sessionStore, agentRegistry: agents },
      permissionMode: options.permissionMode ?? "approve-reads",
      terminal: options.terminal ?? false,
      // ACPX's timers cancel nothing, and run on while the host is frozen. Each call has its own.
      timeoutMs: undefined,
    });
  const store = new RecordStore(hosting.state, createFileSessionStore);
  const reader = createRuntime(store);
  await checkSeam(reader);
  return { ...hosting, options, cwd, agents, store, reader, createRuntime };
}
