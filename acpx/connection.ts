/** ACPX talks ACP. Its client is given our start and our stop, so its own never run. */
import { setImmediate } from "node:timers/promises";
import type { AcpSessionStore, AcpxRuntime } from "acpx/runtime";
import { wordsOf } from "../conversations/index.ts";
import { intentOf, programOf, settlesWithin, type Hide } from "../leases/internal.ts";
import { NEEDS_ARGV } from "../platform/agent-line.ts";
import { errorMessage } from "../platform/errors.ts";
import { createRuntime, type Acpx } from "./acpx.ts";
import { adviseOnStart, TOO_LARGE } from "./advice.ts";
import type { AgentProcess } from "./agent-process.ts";
import { Choices } from "./choices.ts";
import { explainEnding, hiderOf, RESUME_REQUIRED, reword, startFailure } from "./errors.ts";
import { Launcher, type LaunchPlan } from "./launcher.ts";
import { managerOf, type Client, type Manager } from "./seam.ts";
import type { AgentTrees } from "./trees.ts";

/** How long the news of an exit may come after the end of the output. */
const EXIT_LAG_MS = 500;
/** How long a control that the agent has not answered may hold up ACPX's other work. */
const LOCK_LIMIT_MS = 1000;
/** For a call to end once its agent is gone. */
export const SETTLE_LIMIT_MS = 5000;
const LINGERING =
  "The agent disconnected: it closed its output without exiting, and is being stopped.";

/** What an agent is started for. */
export type Purpose = Pick<LaunchPlan, "agent" | "sessionId"> & {
  /** With no store, nothing is loaded or saved. */
  store?: AcpSessionStore;
  /** Has ACPX start its client, and resolves once the agent is ready. */
  open(connection: Connection, manager: Manager): Promise<unknown>;
};

/** An ACPX runtime with one client, which may launch one agent, once. */
export class Connection {
  readonly runtime: AcpxRuntime;
  readonly launcher: Launcher;
  #client: Client | undefined;
  /** The agent has closed its output, and is being given time to exit. */
  #isLingering = false;
  #isClosed = false;
  #hide: Hide = (text) => text;
  readonly #choices = new Choices();
  readonly #acpx: Acpx;
  readonly #plan: LaunchPlan;

  constructor(acpx: Acpx, plan: LaunchPlan & Purpose) {
    const { store } = plan;
    this.#acpx = acpx;
    this.#plan = plan;
    this.launcher = new Launcher(acpx, plan);
    this.runtime = createRuntime(acpx, {
      load: async (recordId) => store?.load(recordId),
      save: async (record) =>
        this.#isClosed ? undefined : store?.save(this.#choices.addTo(record)),
    });
  }

  get launched(): { client: Client; trees: AgentTrees; hide: Hide } {
    const { trees } = this.launcher;
    if (!this.#client || !trees) throw new Error("ACPX has not launched the agent.");
    return { client: this.#client, trees, hide: this.#hide };
  }

  get isUp(): boolean {
    return this.launcher.trees?.own.isEnding === false && !!this.#client?.hasLiveConnection();
  }

  async takeOver(): Promise<Manager> {
    const manager = await managerOf(this.runtime);
    const create = manager.createClient.bind(manager);
    manager.createClient = (options) => (this.#client ??= this.#takeOverClient(create(options)));
    const lock = manager.withManagerLock.bind(manager);
    manager.withManagerLock = async (locks, key, run) => {
      let result: Promise<unknown> | undefined;
      await lock(locks, key, () => settlesWithin((result = run()), LOCK_LIMIT_MS));
      return result;
    };
    return manager;
  }

  warn(what: string, error: unknown): void {
    const reason = `${what}: ${this.#hide(errorMessage(error))}`;
    this.#acpx.state.emit({ type: "problem", sessionKey: this.#plan.key, reason });
  }

  /** Resolves once ACPX has stored all that it held. It can store nothing afterwards. */
  async close(): Promise<void> {
    await settlesWithin(this.runtime.shutdown(), SETTLE_LIMIT_MS);
    this.#isClosed = true;
  }

  /** The error for the caller. What was thrown before there was a client, such as a host's own, is unchanged. */
  async explain(error: unknown, advice = ""): Promise<unknown> {
    if (!this.#client || !(error instanceof Error)) return error;
    // ACPX rejects a request just before it asks for the clean-up.
    await setImmediate();
    const tree = this.launcher.trees?.own;
    const hide = this.#hide;
    let why = hide(error.message);
    const detailCode: unknown = Reflect.get(error, "detailCode");
    if (detailCode === TOO_LARGE)
      tree?.intend(intentOf("exited", "it sent a message that was over the limit"));
    if (detailCode === RESUME_REQUIRED || detailCode === TOO_LARGE) return reword(error, why, hide);
    if (this.#isLingering && !tree?.ending) return reword(error, LINGERING + advice, hide);
    if (tree?.isEnding) why = explainEnding(why, await tree.ended, tree.stderrTail);
    if (tree?.isConfirmed) return reword(error, why + advice, hide);
    if (tree) why += adviseOnStart(tree);
    const { agentArgv, agentCommand } = this.#client.options;
    const program = programOf(wordsOf(agentArgv ?? agentCommand));
    return reword(error, startFailure(this.#plan.agent, program, why), hide);
  }

  #takeOverClient(client: Client): Client {
    const { options } = client;
    this.#hide = hiderOf(options);
    // A record may hold only a line.
    if (NEEDS_ARGV) options.agentArgv ??= wordsOf(options.agentCommand);
    // ACPX can only add to the environment. The launcher takes the withheld variables out.
    const added = Object.entries(options.agentProcessEnv ?? {});
    options.agentProcessEnv = Object.fromEntries(added.filter(([, value]) => value !== undefined));

    const close = client.close.bind(client);
    // Only the session ends a sound agent.
    client.close = async () => (this.isUp ? undefined : close());
    client.cleanupAgentProcess = (child) => this.#cleanUp(child);
    this.#choices.watch(client);
    this.launcher.takeOver(client, this.#hide);
    return client;
  }

  /** ACPX asks for this when the agent has hung up, has failed to initialize, or is being stopped. */
  async #cleanUp(child: AgentProcess): Promise<void> {
    const { client, trees } = this.launched;
    const { own } = trees;
    const hasHungUp = client.lastAgentExit !== undefined;
    // A tree that has an ending has had its clean-up. Only a close or a reap tries it again.
    if (!own.ending) {
      if (hasHungUp) void own.stop(undefined, own.isConfirmed ? {} : { eofGraceMs: EXIT_LAG_MS });
      else if (own.isConfirmed) void trees.stop();
      else void trees.stop({ cause: "failed-to-start" }, { eofGraceMs: 0 });
    }
    const ended = Promise.all([own.ended, child.exited]);
    const detached = ended.then(() => client.detachAgentHandles(child, false));
    // The turn need not wait while the agent has its time to save. The next launch does wait.
    this.#isLingering =
      hasHungUp && own.isConfirmed && !(await settlesWithin(child.exited, EXIT_LAG_MS));
    if (!this.#isLingering) await detached;
  }
}
