/** ACPX talks ACP. Each of its clients is given our start and our stop, so its own never run. */
import type { AcpProcessStarted } from "acpx/runtime";
import { createHider, programOf } from "../../leases/start/secrets.ts";
import { intentOf } from "../../leases/store/ending.ts";
import { settlesWithin } from "../../leases/timing.ts";
import { NEEDS_ARGV } from "../../platform/agent-line.ts";
import type { Launch } from "../live/launch.ts";
import type { Launches } from "../live/launches.ts";
import type { Operation } from "../live/operation.ts";
import { AgentProcess } from "./agent-process.ts";
import { runProbe } from "./probe.ts";
import { assertAuthority, type Authority, type Client, type SpawnPlan } from "./seam.ts";
import { commandToRun, wordsOf } from "./stored-command.ts";
import { takeOverTerminals } from "./terminals.ts";

/** The session key on the lease of a `doctor` launch, which has no session. */
const DOCTOR_KEY = "acpx:doctor";
/** How long the news of an exit may come after the end of the output. */
const EXIT_LAG_MS = 500;
const FLOOD = "it wrote a flood of output that is not ACP";

/** A client serves the operation that it was made for, and launches one agent. */
export function takeOverProcesses(client: Client, operation: Operation, launches: Launches): void {
  const { agentCommand, agentArgv, agentProcessEnv, sessionOptions } = client.options;
  const key = client.options.processLaunchScope?.sessionKey ?? DOCTOR_KEY;
  const words = wordsOf(agentArgv ?? agentCommand);
  // A record of an older release may hold only a line.
  if (NEEDS_ARGV) client.options.agentArgv = words;
  const program = programOf(words);
  const hide = createHider(words, { ...process.env, ...sessionOptions?.env, ...agentProcessEnv });
  operation.program = program;
  operation.hide = (text) => hide(text.replaceAll(agentCommand, () => program));

  const hooks = client.options.processLifecycle;
  client.options.processLifecycle = {
    ...hooks,
    onBeforeSpawn: (request) => operation.callHook(() => hooks?.onBeforeSpawn?.(request)),
    onSpawned: (started) => operation.callHook(() => hooks?.onSpawned?.(started)),
  };
  client.readAgentCommandOutput = (command, args, timeoutMs, options) => {
    const { launch: request } = client.prepareProcessLaunch(command, args, options);
    return runProbe(client, operation, launches.host, {
      request,
      key,
      env: options.env,
      timeoutMs,
    });
  };

  let launch: Launch | undefined;
  client.spawnAgentProcess = async (plan, authority) => {
    const started = await startAgent(client, operation, launches, { key, plan, authority });
    launch = started.launch;
    takeOverTerminals(client.terminalManager, launch, launches);
    return started;
  };
  client.cleanupAgentProcess = async (child) => {
    if (!launch) return;
    const hasHungUp = client.lastAgentExit !== undefined && launch.tree.isConfirmed;
    const stopped = stopAgent(client, operation, launch)
      .then(() => child.exited)
      .then(() => client.detachAgentHandles(child, false));
    // Its turn need not wait while it has its time to save. The next launch does.
    launch.isLingering = hasHungUp && !(await settlesWithin(child.exited, EXIT_LAG_MS));
    if (!launch.isLingering) await stopped;
  };
}

async function startAgent(
  client: Client,
  operation: Operation,
  launches: Launches,
  { key, plan, authority }: { key: string; plan: SpawnPlan; authority?: Authority },
): Promise<{ launch: Launch; child: AgentProcess; process: AcpProcessStarted }> {
  const { startupTimeoutMs: timeoutMs } = launches.settings;
  const { cwd, env } = plan.spawnOptions;
  const request = client.prepareProcessLaunch(plan.spawnCommand, plan.args, { cwd, env }).launch;
  operation.startClock(timeoutMs);
  await client.options.processLifecycle?.onBeforeSpawn?.(request);
  await operation.callHook(() => assertAuthority(authority));

  // The wait for room and the wait for the wrapper each have a limit, and an error, of their own.
  operation.stopClock();
  try {
    const command = commandToRun([request.command, ...request.args]);
    const launch = await launches.open(operation, {
      key,
      command,
      cwd,
      env,
      isService: true,
      timeoutMs,
    });
    const wrapper = await launch.tree.start();
    operation.startClock(timeoutMs);
    // From this moment ACPX sends the agent no turn, and lets the next one wait for a new agent.
    launch.tree.onStop = () => void client.close().catch(() => undefined);
    const child = new AgentProcess(wrapper, launch.tree.ended, () => {
      const error = new Error(`${FLOOD}. Check that the command starts an ACP server.`);
      operation.abort(error, intentOf("failed-to-start", FLOOD));
    });
    return { launch, child, process: client.startedProcess(request, wrapper.pid) };
  } catch (error) {
    operation.fail(error);
    client.notifyProcessSpawnFailure(request, operation.failure ?? error);
    throw error;
  }
}

/** Any intent that the controller had was there first, and stands. */
function stopAgent(client: Client, { purpose }: Operation, launch: Launch): Promise<unknown> {
  const { tree } = launch;
  const needsNoSession = purpose.kind === "doctor" || purpose.kind === "discard";
  tree.isConfirmed ||= needsNoSession && client.initializeResult !== undefined;
  if (client.lastAgentExit)
    return tree.stop(undefined, tree.isConfirmed ? {} : { eofGraceMs: EXIT_LAG_MS });
  return tree.isConfirmed
    ? launch.stop(intentOf("closed", "its work was over"))
    : launch.stop({ cause: "failed-to-start" }, { eofGraceMs: 0 });
}
