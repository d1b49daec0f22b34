import { commandToRun } from "../conversations/index.ts";
import { Clock, intentOf, unlessAborted, type Hide, type TreeRequest } from "../leases/internal.ts";
import { mergeEnvironment } from "../platform/environment.ts";
import type { Command } from "../platform/types.ts";
import type { Acpx } from "./acpx.ts";
import { AgentProcess } from "./agent-process.ts";
import { takeOverPermissions } from "./permissions.ts";
import { runProbe } from "./probe.ts";
import type { Client, Spawned, SpawnPlan } from "./seam.ts";
import { takeOverTerminals } from "./terminals.ts";
import { AgentTrees } from "./trees.ts";
import type { Launch } from "./types.ts";

const DEFAULT_LATE_OUTPUT_MS = 1000;
const FLOOD = "it wrote a flood of output that is not ACP";
const CHECK_COMMAND = "Check that the command starts an ACP server";

export type LaunchPlan = Pick<Launch, "key" | "agent" | "sessionId"> & {
  /** Waits for room, once the command is known and the host's hook has allowed it. */
  admit?(request: TreeRequest): Promise<void>;
  /** The last chance to refuse, by throwing. The lease is stored, and nothing has been started. */
  checkLease?(trees: AgentTrees): Promise<void>;
  onChange?(): void;
};

/** Starts a client's processes in ACPX's place: under a lease, a time limit and the host's hooks. */
export class Launcher {
  #lateOutputMs: number | undefined;
  #trees: AgentTrees | undefined;
  #failure: { error: unknown; isFromHook: boolean } | undefined;
  readonly #clock = new Clock();
  readonly #isReady = Promise.withResolvers<boolean>();
  readonly #failed = new AbortController();
  readonly #acpx: Acpx;
  readonly #plan: LaunchPlan;

  constructor(acpx: Acpx, plan: LaunchPlan) {
    this.#acpx = acpx;
    this.#plan = plan;
  }

  get trees(): AgentTrees | undefined {
    return this.#trees;
  }

  /** Why the launch was given up, and whether a hook of the host's threw that. */
  get failure(): { error: unknown; isFromHook: boolean } | undefined {
    return this.#failure;
  }

  get lateOutputMs(): number {
    return this.#lateOutputMs ?? DEFAULT_LATE_OUTPUT_MS;
  }

  /** Called once the agent is ready, or has failed. */
  finish(isReady: boolean): void {
    this.#clock.stop();
    this.#isReady.resolve(isReady);
  }

  /** An agent with no session has nothing to save, so it skips the wait after the end of input. */
  async fail(error: unknown, reason?: string): Promise<void> {
    this.#failure ??= { error, isFromHook: false };
    this.#failed.abort(error);
    await this.#trees?.stop(intentOf("failed-to-start", reason), { eofGraceMs: 0 });
  }

  takeOver(client: Client, hide: Hide): void {
    const hooks = client.options.processLifecycle;
    client.options.processLifecycle = {
      ...hooks,
      onBeforeSpawn: (launch) => this.#callHook(() => hooks?.onBeforeSpawn?.(launch)),
      onSpawned: (started) => this.#callHook(() => hooks?.onSpawned?.(started)),
    };
    client.readAgentCommandOutput = async (command, args, timeoutMs, options) => {
      const { launch } = client.prepareProcessLaunch(command, args, options);
      const { env } = await this.#prepare(client, [command, ...args], options.env, []);
      const probe = { launch, key: this.#plan.key, env, timeoutMs, signal: this.#failed.signal };
      return runProbe(client, this.#acpx.host, probe);
    };
    const start = client.start.bind(client);
    client.start = async () => {
      if (!this.#trees) return start();
      throw new Error("The agent's connection closed, and ACPX may not start another.");
    };
    client.spawnAgentProcess = (plan) => this.#spawn(client, plan, hide);
    this.#startClock();
  }

  async #spawn(client: Client, plan: SpawnPlan, hide: Hide): Promise<Spawned> {
    const { cwd, env: given } = plan.spawnOptions;
    const { launch } = client.prepareProcessLaunch(plan.spawnCommand, plan.args, plan.spawnOptions);
    await client.options.processLifecycle?.onBeforeSpawn?.(launch);
    try {
      const asked = commandToRun([launch.command, ...launch.args]);
      const prepared = await this.#prepare(client, asked, given);
      const { command, env, mcpServers, askPermission } = prepared;
      this.#lateOutputMs = prepared.lateOutputMs;
      if (askPermission) takeOverPermissions(client, this.#acpx.options, askPermission);
      client.options.mcpServers = mcpServers;
      client.options.fs = prepared.fs ?? client.options.fs;
      // The wait for room and the wait for the wrapper each have a limit, and an error, of their own.
      this.#clock.stop();
      const trees = await this.#takeLease({ key: this.#plan.key, command, cwd, env, hide });
      const child = new AgentProcess(trees.own, await trees.own.start());
      this.#startClock();
      child.on("flood", () => void this.fail(new Error(`${FLOOD}. ${CHECK_COMMAND}.`), FLOOD));
      // From the moment that the agent is being stopped, ACPX sends it nothing more.
      void trees.own.interrupted.then(() => client.close()).catch(() => undefined);
      takeOverTerminals(client.terminalManager, trees);
      return { child, process: client.startedProcess(launch, child.pid) };
    } catch (error) {
      client.notifyProcessSpawnFailure(launch, error);
      throw error;
    }
  }

  async #takeLease(request: TreeRequest): Promise<AgentTrees> {
    const { host, settings, firstLaunches } = this.#acpx;
    await this.#plan.admit?.(request);
    const own = await host.open({
      ...request,
      isService: true,
      timeoutMs: settings.startupTimeoutMs,
    });
    this.#trees = new AgentTrees(host, own, () => this.#plan.onChange?.());
    await this.#plan.checkLease?.(this.#trees);
    await firstLaunches.waitFor({ tree: own, isReady: this.#isReady.promise }, this.#failed.signal);
    this.#failed.signal.throwIfAborted();
    return this.#trees;
  }

  async #prepare(
    client: Client,
    command: Command,
    given: NodeJS.ProcessEnv,
    mcpServers = client.options.mcpServers ?? [],
  ): Promise<Launch> {
    const { key, agent, sessionId } = this.#plan;
    const variables = Object.entries(this.#acpx.options.agentProcessEnv ?? {});
    const withheld = variables.filter(([, value]) => value === undefined);
    const env = mergeEnvironment(given, Object.fromEntries(withheld));
    const model = client.options.sessionOptions?.model;
    const lateOutputMs = forAgent(this.#acpx.settings.lateOutputMs, agent);
    const launch = { key, agent, sessionId, model, command, env, mcpServers, lateOutputMs };
    return this.#acpx.prepareLaunch?.(launch) ?? launch;
  }

  #startClock(): void {
    const { startupTimeoutMs } = this.#acpx.settings;
    const reason = `it opened no ACP session in ${startupTimeoutMs} ms`;
    const error = new Error(`${reason}. ${CHECK_COMMAND}, or raise startupTimeoutMs.`);
    this.#clock.start(startupTimeoutMs, () => void this.fail(error, reason));
  }

  async #callHook(hook: () => void | Promise<void>): Promise<void> {
    try {
      await unlessAborted(hook(), this.#failed.signal);
    } catch (error) {
      this.#failure ??= { error, isFromHook: true };
      throw error;
    }
  }
}

/** An option is one number for every agent, or a record by their names, in any letter case. */
function forAgent(option: number | Record<string, number> = {}, agent = ""): number | undefined {
  if (typeof option === "number") return option;
  const plain = (name: string): string => name.trim().toLowerCase();
  return Object.entries(option).find(([name]) => plain(name) === plain(agent))?.[1];
}
