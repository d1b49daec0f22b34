/** Agents that start together in a new home spoil each other's set-up, so the first starts alone. */
import { findMembers, settlesWithin, unlessAborted, usesCpu } from "../leases/internal.ts";
import type { LeasedTree, LeaseHost } from "../leases/internal.ts";

const PATIENCE_MS = 2000;
const NAMES_HOME = /(HOME|_DIR|USERPROFILE)$/i;

type Launch = { tree: LeasedTree; isOver: Promise<unknown> };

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
    const first = this.#firsts.get(key);
    if (!first) {
      this.#firsts.set(key, launch);
      void launch.tree.ended.then(() => this.#firsts.delete(key));
      return;
    }
    const waited = unlessAborted(first.isOver, signal);
    while (!(await settlesWithin(waited, PATIENCE_MS))) if (!(await this.#isWorking(first))) return;
  }

  /** It may be installing itself. */
  async #isWorking({ tree }: Launch): Promise<boolean> {
    const { survey } = this.#host.observer.system;
    const members = await findMembers(this.#host, [tree]);
    return members.some(({ pid }) => survey?.isConnected(pid)) || usesCpu(this.#host, [tree]);
  }
}
