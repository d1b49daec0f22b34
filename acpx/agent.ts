import { intentOf, unlessAborted, type LeaseHost } from "../leases/internal.ts";
import { Activity } from "./activity.ts";
import type { Connection } from "./connection.ts";
import { Engine } from "./engine.ts";
import type { Message } from "./messages.ts";
import { canResume, saysNoSuchSession } from "./resume.ts";
import type { AgentTrees } from "./trees.ts";
import type { ControlledRuntime } from "./types.ts";

const BROKEN = intentOf("closed", "its engine died, and it answered only with internal errors");
const BEING_REPLACED =
  "\nThe agent's engine has died, and it is being replaced. Its conversation goes on at the next message.";

type Step<T> = (runtime: ControlledRuntime) => Promise<T>;

/** A ready agent. Only `startAgent` makes one. */
export class Agent {
  readonly connection: Connection;
  readonly trees: AgentTrees;
  /** Whether a new process could go on with its conversation. */
  readonly canResume: boolean;
  readonly activity = new Activity();
  #runningCalls = 0;
  readonly #engine = new Engine();
  readonly #host: LeaseHost;

  constructor(host: LeaseHost, connection: Connection) {
    const { client, trees } = connection.launched;
    this.#host = host;
    this.connection = connection;
    this.trees = trees;
    this.canResume = canResume(client);
    client.agent?.on("message", (message) => this.#hear(message));
    client.agent?.on("answer", (method, error) => this.#engine.noteAnswer(method, error));
    client.agent
      ?.on("answered", (id) => this.activity.noteAnswer(id))
      .on("answered", trees.onChange);
  }

  /** It has been sent a prompt, and has not yet answered. */
  get hasPrompt(): boolean {
    return this.connection.launched.client.hasUnresolvedPrompt();
  }

  /** Runs a call. A failure is explained, unless it is the signal's own reason. */
  async run<T>(step: Step<T>, signal: AbortSignal = new AbortController().signal): Promise<T> {
    const isBroken = (): boolean => this.#engine.hasDied && this.canResume && this.connection.isUp;
    this.#runningCalls++;
    try {
      return await unlessAborted(step(this.connection.runtime), signal);
    } catch (error) {
      signal.throwIfAborted();
      throw await this.connection.explain(error, isBroken() ? BEING_REPLACED : "");
    } finally {
      if (--this.#runningCalls === 0 && isBroken()) void this.trees.stop(BROKEN);
    }
  }

  async runTurn<T>(step: Step<T>): Promise<T> {
    await this.#engine.findProcesses(this.#host.observer, this.trees.own.lease);
    this.activity.noteTurn();
    return this.run(step).finally(() => {
      if (this.connection.isUp) void this.#host.limiter.sampler.sample(this.trees.own);
    });
  }

  /** Tells the agent that a conversation has been discarded. */
  async closeSession(sessionId: string, signal: AbortSignal): Promise<void> {
    const closing = this.connection.launched.client.closeSession(sessionId);
    await unlessAborted(closing, signal).catch((error: unknown) => {
      if (saysNoSuchSession(error, sessionId)) return;
      this.connection.warn("the agent did not confirm the discard", error);
    });
  }

  /** What the agent sends during a call belongs to that call. */
  #hear(message: Message): void {
    if (this.#runningCalls > 0 || !this.connection.isUp) return;
    const text = this.activity.hear(message);
    const about = { ...this.trees.own.target.subject, reason: "its agent wrote between turns" };
    if (text) this.#host.state.emit({ ...about, type: "output", text });
    this.trees.onChange();
  }
}
