import { resolve } from "node:path";
import { AcpxRuntime, createAgentRegistry, createFileSessionStore } from "acpx/runtime";
import type { AcpRuntimeOptions, AcpSessionStore } from "acpx/runtime";
import { commandToRun, RecordStore, wordsOf } from "../conversations/index.ts";
import type { Agents, SessionState, Sources } from "../conversations/index.ts";
import { expandHome, type LeaseHost } from "../leases/internal.ts";
import { splitOnWindows } from "../platform/agent-line.ts";
import type { Command } from "../platform/types.ts";
import { FirstLaunches } from "./first-launch.ts";
import { checkSeam } from "./seam.ts";
import type { AcpxOptions, PrepareLaunch } from "./types.ts";

type Hosting = {
  state: SessionState;
  host: LeaseHost;
  options: AcpxOptions;
  settings: { startupTimeoutMs: number; lateOutputMs?: number | Record<string, number> };
  prepareLaunch?: PrepareLaunch;
};

/** ACPX as a controller has it. Each agent gets a runtime of its own. `reader` is for calls that need no agent. */
export type Acpx = Hosting & Sources & { reader: AcpxRuntime; firstLaunches: FirstLaunches };

export async function setUpAcpx(hosting: Hosting): Promise<Acpx> {
  const store = new RecordStore(hosting.state, createFileSessionStore);
  const acpx = { ...hosting, ...defaultsOf(hosting.options), store };
  const reader = createRuntime(acpx, store);
  await checkSeam(reader);
  return { ...acpx, reader, firstLaunches: new FirstLaunches(hosting.host) };
}

/** What a session gets where its ensure does not say. */
export function defaultsOf(options: AcpxOptions): Pick<Sources, "cwd" | "agents"> {
  return { cwd: resolve(expandHome(options.cwd ?? "")), agents: agentsOf(options) };
}

export function createRuntime(acpx: Hosting & Sources, store: AcpSessionStore): AcpxRuntime {
  return new AcpxRuntime({
    ...(acpx.options as Partial<AcpRuntimeOptions>),
    cwd: acpx.cwd,
    sessionStore: store,
    agentRegistry: acpx.agents,
    permissionMode: acpx.options.permissionMode ?? "approve-reads",
    terminal: acpx.options.terminal ?? false,
    // ACPX's timers cancel nothing, and run on while the host is frozen. Each call has its own.
    timeoutMs: undefined,
  });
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
