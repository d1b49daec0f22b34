import { intentOf, unlessAborted, usesCpu, type LeaseHost } from "../leases/internal.ts";
import { Activity } from "./activity.ts";
import { Census } from "./census.ts";
import type { Connection } from "./connection.ts";
import { Engine } from "./engine.ts";
import { Prompts } from "./prompts.ts";
import { canResume, saysNoSuchSession } from "./resume.ts";
import type { AgentTrees } from "./trees.ts";
import type { ControlledRuntime } from "./types.ts";

const ENGINE_DIED = intentOf("exited", "its engine died");
const OWED_ANSWER = intentOf(
  "closed",
  "it had not answered its last prompt when the next call came",
);
/** Gemini confirms a change of mode with a line of text that is meant for no reader. */
const MODE_ECHO = /^\[MODE_UPDATE\] \S+$/;
const BEING_REPLACED =
  "\nThe agent is being replaced. Its conversation goes on at the next message.";
const STILL_OWING =
  "The agent has not answered its last prompt. It cannot resume a session, so it is not replaced. " +
  "Wait for it, or close the session.";

/** A ready agent. Only `startAgent` makes one. */
export class Agent {
  readonly connection: Connection;
  readonly trees: AgentTrees;
  /** Whether a new process could go on with its conversation. */
  readonly canResume: boolean;
  readonly activity = new Activity();
  readonly census: Census;
  readonly engine: Engine;
  readonly prompts: Prompts;
  #runningControls = 0;
  readonly #host: LeaseHost;

  constructor(host: LeaseHost, connection: Connection) {
    const { client, trees } = connection.launched;
    this.#host = host;
    this.connection = connection;
    this.trees = trees;
    this.canResume = canResume(client);
    this.census = new Census(host, trees);
    this.engine = new Engine(client, this.census.atStart);
    this.prompts = new Prompts(client, connection.launcher.lateOutputMs, (text) => {
      const about = { ...trees.own.target.subject, reason: "its agent wrote between turns" };
      if (!MODE_ECHO.test(text)) host.state.emit({ ...about, type: "output", text });
    });
    trees.note.follow(() => this.activity.work);
    client.agent?.on("answer", () => trees.note.noteHeard());
    client.agent?.on("message", (message) => {
      if (!this.#isInControl) this.activity.hear(message);
      trees.note.noteHeard();
      if (!this.prompts.isInTurn) trees.onChange();
    });
    client.agent?.on("answered", (id) => {
      this.activity.noteAnswer(id);
      trees.note.noteWork();
      trees.onChange();
    });
  }

  /** Begins to stop an agent that can take no further call. It is left if its conversation would be lost. */
  async retireIfUnfit(): Promise<void> {
    if (this.prompts.isInTurn) return;
    const engine = await this.engine.examine();
    const isOwing = this.prompts.isPending;
    if (isOwing && !this.canResume) throw new Error(STILL_OWING);
    if (!this.canResume || !this.connection.isUp) return;
    if (engine === "dead" || (isOwing && engine === "doubtful")) void this.trees.stop(ENGINE_DIED);
    else if (isOwing) void this.trees.stop(OWED_ANSWER);
  }

  /** A failure is explained, unless it is the signal's own reason. */
  async runControl<T>(
    step: (runtime: ControlledRuntime) => Promise<T>,
    signal: AbortSignal,
  ): Promise<T> {
    this.#runningControls++;
    try {
      return await unlessAborted(step(this.connection.runtime), signal);
    } catch (error) {
      signal.throwIfAborted();
      throw await this.explain(error);
    } finally {
      this.#runningControls--;
    }
  }

  /** `step` has ACPX run a turn, and `beforePrompt` gives a note to go before its prompt. */
  async runTurn<T>(beforePrompt: () => Promise<string>, step: () => Promise<T>): Promise<T> {
    this.activity.forgetWork();
    this.trees.note.noteWork();
    return this.prompts.run(beforePrompt, step).finally(() => {
      if (!this.prompts.isPending) this.activity.forgetWork();
      if (!this.connection.isUp) return;
      void this.census.findJobs();
      void this.#host.limiter.sampler.sample(this.trees.own);
    });
  }

  /** The error for a call that has failed. If the engine has died, the agent is stopped. */
  async explain(error: unknown, advice = ""): Promise<unknown> {
    const isDead = this.connection.isUp && (await this.engine.examine()) === "dead";
    const isBroken = isDead && this.canResume;
    const explained = await this.connection.explain(error, isBroken ? BEING_REPLACED : advice);
    if (isBroken && !this.trees.own.isEnding) void this.trees.stop(ENGINE_DIED);
    return explained;
  }

  usesCpu(watchMs?: number): Promise<boolean> {
    return usesCpu(this.#host, [this.trees.own, ...this.trees.terminals], watchMs);
  }

  /** Whether it may be waiting for its model. True where that cannot be told. */
  async isConnected(): Promise<boolean> {
    const { survey } = this.#host.observer.system;
    return (await this.census.atStart).some(({ pid }) => survey?.isConnected(pid) ?? true);
  }

  /** Tells the agent that a conversation has been discarded. */
  async closeSession(sessionId: string, signal: AbortSignal): Promise<void> {
    const closing = this.connection.launched.client.closeSession(sessionId);
    await unlessAborted(closing, signal).catch((error: unknown) => {
      if (saysNoSuchSession(error, sessionId)) return;
      this.connection.warn("the agent did not confirm the discard", error);
    });
  }

  /** What the agent sends during a control, such as the name of its new mode, is no sign of work. */
  get #isInControl(): boolean {
    return this.#runningControls > 0 && !this.prompts.isInTurn;
  }
}
