/** ACPX talks ACP. Its client is given our start and our stop, so its own never run. */
import { setImmediate } from "node:timers/promises";
import type { AcpSessionStore, AcpxRuntime } from "acpx/runtime";
import { commandToRun, wordsOf } from "../conversations/index.ts";
import {
  createHider,
  programOf,
  settlesWithin,
  type Hide,
  type TreeRequest,
} from "../leases/internal.ts";
import { NEEDS_ARGV } from "../platform/agent-line.ts";
import { mergeEnvironment } from "../platform/environment.ts";
import { errorMessage } from "../platform/errors.ts";
import type { Command } from "../platform/types.ts";
import type { Acpx } from "./acpx.ts";
import { AgentProcess, type Listener } from "./agent-process.ts";
import { Choices } from "./choices.ts";
import { explainEnding, RESUME_REQUIRED, reword, startFailure } from "./errors.ts";
import { settingsOf, type Launch } from "./launch.ts";
import { runProbe } from "./probe.ts";
import { managerOf, type Client, type Manager, type SpawnPlan } from "./seam.ts";
import { takeOverTerminals } from "./terminals.ts";
import type { AgentTrees } from "./trees.ts";

/** How long the news of an exit may come after the end of the output. */
const EXIT_LAG_MS = 500;
/** How long a control that the agent has not answered may hold up ACPX's other work. */
const LOCK_LIMIT_MS = 1000;
/** For ACPX to finish with a turn whose agent is gone. */
const SETTLE_LIMIT_MS = 5000;
const FLOOD = "it wrote a flood of output that is not ACP";
const LINGERING =
  "The agent disconnected: it closed its output without exiting, and is being stopped.";

/** Whose agent it is, the agent's own id for a conversation to resume, and where that is stored. */
export type Subject = { key: string; agent?: string; sessionId?: string; store: AcpSessionStore };

/** What `startAgent` lends to the launch that it watches over. */
export type Startup = {
  signal: AbortSignal;
  startClock(): void;
  giveUp(cause: string, remedy: string): void;
  callHook(hook: () => void | Promise<void>): Promise<void>;
  lease(request: TreeRequest): Promise<AgentTrees>;
};

/** An ACPX runtime with one client, which may launch one agent, once. */
export class Connection {
  readonly runtime: AcpxRuntime;
  #client: Client | undefined;
  #trees: AgentTrees | undefined;
  #listener: Listener | undefined;
  /** The agent has closed its output, and is being given time to exit. */
  #isLingering = false;
  #isClosed = false;
  #hide: Hide | undefined;
  /** Takes the agent's arguments and variables out of a text. */
  readonly hide: Hide = (text) => this.#hide?.(text) ?? text;
  readonly #choices = new Choices();
  readonly #acpx: Acpx;
  readonly #subject: Subject;
  readonly #startup: Startup;

  constructor(acpx: Acpx, subject: Subject, startup: Startup) {
    this.#acpx = acpx;
    this.#subject = subject;
    this.#startup = startup;
    this.runtime = acpx.createRuntime({
      load: (recordId) => subject.store.load(recordId),
      save: async (record) =>
        this.#isClosed ? undefined : subject.store.save(this.#choices.addTo(record)),
    });
  }

  get launched(): { client: Client; trees: AgentTrees } {
    if (!this.#client || !this.#trees) throw new Error("ACPX has not launched the agent.");
    return { client: this.#client, trees: this.#trees };
  }

  get leaseId(): string {
    return this.launched.trees.own.lease.leaseId;
  }

  get isUp(): boolean {
    return this.#trees?.own.isEnding === false && !!this.#client?.hasLiveConnection();
  }

  async takeOver(): Promise<Manager> {
    const manager = await managerOf(this.runtime);
    const [create, lock] = [
      manager.createClient.bind(manager),
      manager.withManagerLock.bind(manager),
    ];
    manager.createClient = (options) => (this.#client ??= this.#takeOverClient(create(options)));
    manager.withManagerLock = async (locks, key, run) => {
      let result: Promise<unknown> | undefined;
      await lock(locks, key, () => settlesWithin((result = run()), LOCK_LIMIT_MS));
      return result;
    };
    return manager;
  }

  listen(listener: Listener): void {
    this.#listener = listener;
  }

  warn(what: string, error: unknown): void {
    const reason = `${what}: ${this.hide(errorMessage(error))}`;
    this.#acpx.state.emit({ type: "problem", sessionKey: this.#subject.key, reason });
  }

  /** Resolves once ACPX has stored all that it held. It can store nothing afterwards. */
  async close(): Promise<void> {
    await settlesWithin(this.runtime.shutdown(), SETTLE_LIMIT_MS);
    this.#isClosed = true;
  }

  /** The error for the caller. What was thrown before there was a client, such as a host's own, is unchanged. */
  async explain(error: unknown, amend = (why: string) => why): Promise<unknown> {
    if (!this.#client || !(error instanceof Error)) return error;
    // ACPX rejects a request just before it asks for the clean-up.
    await setImmediate();
    const [tree, hide] = [this.#trees?.own, this.hide];
    let why = hide(error.message);
    if (Reflect.get(error, "detailCode") === RESUME_REQUIRED) return reword(error, why, hide);
    if (this.#isLingering && !tree?.ending) return reword(error, LINGERING, hide);
    if (tree?.isEnding) why = explainEnding(why, await tree.ended, hide(tree.stderrTail));
    if (tree?.isConfirmed) return reword(error, amend(why), hide);
    const { agentArgv, agentCommand } = this.#client.options;
    const program = programOf(wordsOf(agentArgv ?? agentCommand));
    return reword(error, startFailure(this.#subject.agent, program, why), hide);
  }

  #takeOverClient(client: Client): Client {
    const { options } = client;
    const { agentCommand, agentProcessEnv = {}, sessionOptions, processLifecycle: hooks } = options;
    const words = wordsOf(options.agentArgv ?? agentCommand);
    // A record may hold only a line.
    if (NEEDS_ARGV) options.agentArgv = words;
    const ofServers = (options.mcpServers ?? []).map(settingsOf);
    const hide = createHider(
      words,
      process.env,
      sessionOptions?.env ?? {},
      agentProcessEnv,
      ...ofServers,
    );
    this.#hide = (text) => hide(text.replaceAll(agentCommand, () => programOf(words)));
    // ACPX can only add to the environment. `#prepare` takes the withheld variables out.
    options.agentProcessEnv = Object.fromEntries(
      Object.entries(agentProcessEnv).filter(([, value]) => value !== undefined),
    );

    options.processLifecycle = {
      ...hooks,
      onBeforeSpawn: (launch) => this.#startup.callHook(() => hooks?.onBeforeSpawn?.(launch)),
      onSpawned: (started) => this.#startup.callHook(() => hooks?.onSpawned?.(started)),
    };
    client.readAgentCommandOutput = async (command, args, timeoutMs, spawnOptions) => {
      const { launch: request } = client.prepareProcessLaunch(command, args, spawnOptions);
      const { env } = await this.#prepare([command, ...args], spawnOptions.env, []);
      const probe = { request, key: this.#subject.key, env, timeoutMs };
      return runProbe(client, this.#startup.signal, this.#acpx.host, probe);
    };
    const [start, close] = [client.start.bind(client), client.close.bind(client)];
    client.start = async () => {
      if (this.#trees)
        throw new Error("The agent's connection closed, and ACPX may not start another.");
      await start();
    };
    client.spawnAgentProcess = (plan) => this.#spawn(client, plan);
    client.cleanupAgentProcess = (child) => this.#cleanUp(child);
    // Only the session ends a sound agent.
    client.close = async () => (this.isUp ? undefined : close());
    this.#choices.watch(client);
    this.#startup.startClock();
    return client;
  }

  async #prepare(
    command: Command,
    given: NodeJS.ProcessEnv,
    mcpServers: Launch["mcpServers"],
  ): Promise<Launch> {
    const { options, prepareLaunch } = this.#acpx;
    const { agent, sessionId } = this.#subject;
    const withheld = Object.entries(options.agentProcessEnv ?? {}).filter(
      ([, value]) => value === undefined,
    );
    const env = mergeEnvironment(given, Object.fromEntries(withheld));
    const model = this.#client?.options.sessionOptions?.model;
    const launch = { agent, sessionId, model, command, env, mcpServers };
    return prepareLaunch?.(launch) ?? launch;
  }

  async #spawn(client: Client, plan: SpawnPlan): ReturnType<Client["spawnAgentProcess"]> {
    const { spawnCommand, args, spawnOptions } = plan;
    const request = client.prepareProcessLaunch(spawnCommand, args, spawnOptions).launch;
    await client.options.processLifecycle?.onBeforeSpawn?.(request);
    try {
      const { command, env, mcpServers } = await this.#prepare(
        commandToRun([request.command, ...request.args]),
        spawnOptions.env,
        client.options.mcpServers ?? [],
      );
      client.options.mcpServers = mcpServers;
      const trees = (this.#trees = await this.#startup.lease({
        ...{ key: this.#subject.key, command, cwd: spawnOptions.cwd, env, hide: this.hide },
        ...{ isService: true, timeoutMs: this.#acpx.settings.startupTimeoutMs },
      }));
      const wrapper = await trees.own.start();
      this.#startup.startClock();
      // From the moment that the agent is being stopped, ACPX sends it nothing more.
      void trees.stopping.then(() => client.close()).catch(() => undefined);
      takeOverTerminals(client.terminalManager, trees);
      const onFlood = (): void =>
        this.#startup.giveUp(FLOOD, "Check that the command starts an ACP server.");
      const child = new AgentProcess(wrapper, trees.own.ended, () => this.#listener, onFlood);
      return { child, process: client.startedProcess(request, wrapper.pid) };
    } catch (error) {
      client.notifyProcessSpawnFailure(request, error);
      throw error;
    }
  }

  /** ACPX asks for this when the agent has hung up, has failed to initialize, or is being stopped. */
  async #cleanUp(child: AgentProcess): Promise<void> {
    const { client, trees } = this.launched;
    const { own } = trees;
    const hasHungUp = client.lastAgentExit !== undefined;
    // A tree that outlasted one clean-up is not tried again for ACPX's sake.
    if (!own.ending) {
      if (hasHungUp) void own.stop(undefined, own.isConfirmed ? {} : { eofGraceMs: EXIT_LAG_MS });
      else if (own.isConfirmed) void trees.stop();
      else void trees.stop({ cause: "failed-to-start" }, { eofGraceMs: 0 });
    }
    const stopped = Promise.all([own.ended, child.exited]).then(() =>
      client.detachAgentHandles(child, false),
    );
    // The turn need not wait while the agent has its time to save. The next launch does wait.
    this.#isLingering =
      hasHungUp && own.isConfirmed && !(await settlesWithin(child.exited, EXIT_LAG_MS));
    if (!this.#isLingering) await stopped;
  }
}
