/** ACPX talks ACP. Each of its clients is given our start and our stop, so its own never run. */
import type { AcpProcessStarted } from "acpx/runtime";
import {
  createHider,
  intentOf,
  programOf,
  settlesWithin,
  type LeaseHost,
  type TreeRequest,
} from "../../leases/internal.ts";
import { NEEDS_ARGV } from "../../platform/agent-line.ts";
import { mergeEnvironment } from "../../platform/environment.ts";
import { commandToRun, wordsOf } from "../records/stored-command.ts";
import type { Agent } from "../session/agent.ts";
import type { Operation } from "../session/operation.ts";
import { AgentProcess } from "./agent-process.ts";
import { settingsOf, withheldIn, type PrepareLaunch } from "./launch.ts";
import type { Message } from "./messages.ts";
import { runProbe } from "./probe.ts";
import { assertAuthority, type Authority, type Client, type SpawnPlan } from "./seam.ts";
import { takeOverTerminals } from "./terminals.ts";

/** How long the news of an exit may come after the end of the output. */
const EXIT_LAG_MS = 500;
const FLOOD = "it wrote a flood of output that is not ACP";

export type Launcher = {
  key: string;
  host: LeaseHost;
  startupTimeoutMs: number;
  prepare: PrepareLaunch;
  launch(request: TreeRequest): Promise<Agent>;
  /** Given each request and notification of the agent's. */
  hear(message: Message): void;
};

/** A client launches one agent, for the operation that it was made for. */
export function takeOverProcesses(client: Client, operation: Operation, launcher: Launcher): void {
  const { agentCommand, agentArgv, agentProcessEnv = {}, sessionOptions } = client.options;
  const words = wordsOf(agentArgv ?? agentCommand);
  // A record may hold only a line.
  if (NEEDS_ARGV) client.options.agentArgv = words;
  const name = programOf(words);
  const ofServers = (client.options.mcpServers ?? []).map(settingsOf);
  const hide = createHider(
    words,
    process.env,
    sessionOptions?.env ?? {},
    agentProcessEnv,
    ...ofServers,
  );
  operation.program = { name, hide: (text) => hide(text.replaceAll(agentCommand, () => name)) };
  operation.startClock(launcher.startupTimeoutMs);

  // ACPX can only add to the environment.
  const withheld = withheldIn(agentProcessEnv);
  client.options.agentProcessEnv = Object.fromEntries(
    Object.entries(agentProcessEnv).filter(([, value]) => value !== undefined),
  );
  const prepare: PrepareLaunch = (launch) =>
    launcher.prepare({
      ...launch,
      model: sessionOptions?.model,
      env: mergeEnvironment(launch.env, withheld),
    });

  const hooks = client.options.processLifecycle;
  client.options.processLifecycle = {
    ...hooks,
    onBeforeSpawn: (request) => operation.callHook(() => hooks?.onBeforeSpawn?.(request)),
    onSpawned: (started) => operation.callHook(() => hooks?.onSpawned?.(started)),
  };
  client.readAgentCommandOutput = async (command, args, timeoutMs, options) => {
    const { launch: request } = client.prepareProcessLaunch(command, args, options);
    const { env } = await prepare({
      command: [command, ...args],
      env: options.env,
      mcpServers: [],
    });
    const probe = { request, key: launcher.key, env, timeoutMs };
    return runProbe(client, operation, launcher.host, probe);
  };

  let agent: Agent | undefined;
  client.spawnAgentProcess = async (plan, authority) => {
    const started = await startAgent(client, operation, { ...launcher, prepare }, plan, authority);
    agent = started.agent;
    takeOverTerminals(client.terminalManager, agent);
    return started;
  };
  client.cleanupAgentProcess = async (child) => {
    if (!agent) return;
    const hasHungUp = client.lastAgentExit !== undefined && agent.tree.isConfirmed;
    const stopped = stopAgent(client, operation, agent)
      .then(() => child.exited)
      .then(() => client.detachAgentHandles(child, false));
    // Its turn need not wait while it has its time to save. The next launch does.
    agent.isLingering = hasHungUp && !(await settlesWithin(child.exited, EXIT_LAG_MS));
    if (!agent.isLingering) await stopped;
  };
}

async function startAgent(
  client: Client,
  operation: Operation,
  launcher: Launcher,
  plan: SpawnPlan,
  authority?: Authority,
): Promise<{ agent: Agent; child: AgentProcess; process: AcpProcessStarted }> {
  const { key, startupTimeoutMs: timeoutMs } = launcher;
  const { spawnCommand, args, spawnOptions } = plan;
  const request = client.prepareProcessLaunch(spawnCommand, args, spawnOptions).launch;
  await client.options.processLifecycle?.onBeforeSpawn?.(request);
  await operation.callHook(() => assertAuthority(authority));

  // The wait for room and the wait for the wrapper each have a limit, and an error, of their own.
  operation.stopClock();
  try {
    const { command, env, mcpServers } = await launcher.prepare({
      command: commandToRun([request.command, ...request.args]),
      env: spawnOptions.env,
      mcpServers: client.options.mcpServers ?? [],
    });
    client.options.mcpServers = mcpServers;
    const tree = { key, command, cwd: spawnOptions.cwd, env, isService: true, timeoutMs };
    const agent = await launcher.launch({ ...tree, hide: operation.program?.hide });
    const wrapper = await agent.tree.start();
    operation.startClock(timeoutMs);
    // From this moment ACPX sends the agent no turn.
    agent.onStop = () => void client.close().catch(() => undefined);
    const child = new AgentProcess(wrapper, agent.tree.ended, {
      onMessage: (message) => launcher.hear(message),
      onAnswer: (method, error) => agent.noteAnswer(method, error),
      onAnswered: (id) => agent.noteAnswered(id),
      onFlood() {
        const error = new Error(`${FLOOD}. Check that the command starts an ACP server.`);
        operation.abort(error, intentOf("failed-to-start", FLOOD));
      },
    });
    return { agent, child, process: client.startedProcess(request, wrapper.pid) };
  } catch (error) {
    operation.fail(error);
    client.notifyProcessSpawnFailure(request, operation.failure ?? error);
    throw error;
  }
}

/** Any intent that the session had was there first, and stands. */
function stopAgent(client: Client, { kind }: Operation, agent: Agent): Promise<unknown> {
  const { tree } = agent;
  // A tree that outlasted one clean-up is not tried again for ACPX's sake.
  if (tree.ending) return tree.ended;
  const needsNoSession = kind === "doctor" || kind === "discard";
  tree.isConfirmed ||= needsNoSession && client.initializeResult !== undefined;
  if (client.lastAgentExit) {
    return tree.stop(undefined, tree.isConfirmed ? {} : { eofGraceMs: EXIT_LAG_MS });
  }
  return tree.isConfirmed
    ? agent.stop()
    : agent.stop({ cause: "failed-to-start" }, { eofGraceMs: 0 });
}
