import { intentOf, unlessAborted, type LeaseHost } from "../leases/internal.ts";
import { Activity } from "./activity.ts";
import type { Connection } from "./connection.ts";
import { Engine } from "./engine.ts";
import type { Message } from "./messages.ts";
import { canResume, saysNoSuchSession } from "./resume.ts";
import type { Client } from "./seam.ts";
import type { AgentTrees } from "./trees.ts";
import type { ControlledRuntime } from "./types.ts";

const BROKEN = intentOf("closed", "its engine died, and it answered only with internal errors");
const BEING_REPLACED =
  "The agent's engine has died, and it is being replaced. Its conversation goes on at the next message.";

type Step<T> = (runtime: ControlledRuntime) => Promise<T>;

/** A ready agent. Only `startAgent` makes one. */
export class Agent {
  readonly trees: AgentTrees;
  /** Whether a new process could go on with its conversation. */
  readonly canResume: boolean;
  readonly activity = new Activity();
  #runningCalls = 0;
  readonly #engine = new Engine();
  readonly #host: LeaseHost;
  readonly #connection: Connection;
  readonly #client: Client;

  constructor(host: LeaseHost, connection: Connection) {
    this.#host = host;
    this.#connection = connection;
    ({ trees: this.trees, client: this.#client } = connection.launched);
    this.canResume = canResume(this.#client);
    connection.listen({
      onMessage: (message) => this.#hear(message),
      onAnswer: (method, error) => this.#engine.noteAnswer(method, error),
      onAnswered: (id) => {
        this.activity.noteAnswer(id);
        this.trees.onChange();
      },
    });
  }

  get isUsable(): boolean {
    return this.#connection.isUp;
  }

  /** It has been sent a prompt, and has not yet answered. */
  get hasPrompt(): boolean {
    return this.#client.hasUnresolvedPrompt();
  }

  get reader(): Pick<ControlledRuntime, "getStatus"> {
    return this.#connection.runtime;
  }

  /** Runs a call. A failure is explained, unless it is the signal's own reason. */
  async run<T>(step: Step<T>, signal: AbortSignal = new AbortController().signal): Promise<T> {
    const isBroken = (): boolean => this.#engine.hasDied && this.canResume && this.isUsable;
    this.#runningCalls++;
    try {
      return await unlessAborted(step(this.#connection.runtime), signal);
    } catch (error) {
      signal.throwIfAborted();
      throw await this.#connection.explain(error, (why) =>
        isBroken() ? `${why}\n${BEING_REPLACED}` : why,
      );
    } finally {
      if (--this.#runningCalls === 0 && isBroken()) void this.trees.stop(BROKEN);
    }
  }

  async runTurn<T>(step: Step<T>): Promise<T> {
    await this.#engine.findProcesses(this.#host.observer, this.trees.own.lease);
    this.activity.noteTurn();
    return this.run(step).finally(() => {
      if (this.isUsable) void this.#host.limiter.sampler.sample(this.trees.own);
    });
  }

  /** Tells the agent that a conversation has been discarded. */
  async closeSession(sessionId: string, signal: AbortSignal): Promise<void> {
    await unlessAborted(this.#client.closeSession(sessionId), signal).catch((error: unknown) => {
      if (!saysNoSuchSession(error, sessionId))
        this.#connection.warn("the agent did not confirm the discard", error);
    });
  }

  /** Resolves once ACPX has stored all that it held. It can store nothing afterwards. */
  disconnect(): Promise<void> {
    return this.#connection.close();
  }

  /** What the agent sends during a call belongs to that call. */
  #hear(message: Message): void {
    if (this.#runningCalls > 0 || !this.isUsable) return;
    const text = this.activity.hear(message);
    const reason = "its agent wrote between turns";
    if (text)
      this.#host.state.emit({ ...this.trees.own.target.subject, type: "output", text, reason });
    this.trees.onChange();
  }
}
