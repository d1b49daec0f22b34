/** Agents that start together in a new home spoil each other's set-up, so the first starts alone. */
import { findMembers, settlesWithin, unlessAborted, usesCpu } from "../leases/internal.ts";
import type { LeasedTree, LeaseHost } from "../leases/internal.ts";

const PATIENCE_MS = 2000;
/** If the first fails, another takes its place. If that fails too, the rest do not fail one by one. */
const MOST_FIRSTS = 2;
const NAMES_HOME = /(HOME|_DIR|USERPROFILE)$/i;

/** `isReady` resolves to false if the launch fails. */
type Launch = { tree: LeasedTree; isReady: Promise<boolean> };

export class FirstLaunches {
  /** By command and home, for as long as that first agent runs. */
  readonly #firsts = new Map<string, Launch>();
  readonly #host: LeaseHost;

  constructor(host: LeaseHost) {
    this.#host = host;
  }

  /** Resolves once this launch may start. A first one that hangs does not hold the others up. */
  async waitFor(launch: Launch, signal: AbortSignal): Promise<void> {
    const { command, env } = launch.tree.request;
    const homes = Object.entries(env).filter(([name]) => NAMES_HOME.test(name));
    const key = JSON.stringify([command, homes]);
    for (let round = 0; round < MOST_FIRSTS; round++) {
      const first = this.#firsts.get(key);
      if (!first) {
        this.#goFirst(key, launch);
        return;
      }
      const isReady = unlessAborted(first.isReady, signal);
      while (!(await settlesWithin(isReady, PATIENCE_MS)))
        if (!(await this.#isWorking(first))) return;
      if (await isReady) return;
    }
  }

  #goFirst(key: string, launch: Launch): void {
    const forget = (): boolean => this.#firsts.get(key) === launch && this.#firsts.delete(key);
    this.#firsts.set(key, launch);
    void launch.isReady.then((isReady) => isReady || forget());
    void launch.tree.ended.then(forget);
  }

  /** An agent that has a connection or uses the CPU may be installing itself. */
  async #isWorking({ tree }: Launch): Promise<boolean> {
    const { survey } = this.#host.observer.system;
    const members = await findMembers(this.#host, [tree]);
    return members.some(({ pid }) => survey?.isConnected(pid)) || usesCpu(this.#host, [tree]);
  }
}
