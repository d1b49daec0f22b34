import { intentOf, startDeadline, type Hide, type Intent } from "../../leases/internal.ts";
import type { SessionOwnerFields } from "../../visibility/index.ts";
import type { Agent } from "./agent.ts";

const OVER = new Error("Nobody waits for this launch any more.");
const FAILED_TO_START: Intent = { cause: "failed-to-start" };

/** One call to a session, for which ACPX may launch an agent. */
export class Operation {
  readonly kind: "ensure" | "turn" | "control" | "close" | "discard" | "doctor";
  /** The agent that serves it, and the one that was launched for it. */
  agent: Agent | undefined;
  launched: Agent | undefined;
  /** What it has begun to launch, if it has. */
  program: { name: string; hide: Hide } | undefined;
  /** What an ensure asked for. */
  request: { agent: string; resumeSessionId?: string; owner: SessionOwnerFields } | undefined;
  /** Passes a cancel on to a turn's agent. */
  cancelTurn: (() => Promise<void>) | undefined;
  isCancelled = false;
  /** Why it failed, where that is better known here than to ACPX. */
  failure: unknown;
  /** The failure is one that a hook of the host threw. */
  isHostFailure = false;
  #abortIntent: Intent | undefined;
  #stopClock: (() => void) | undefined;
  readonly #aborted = new AbortController();
  readonly #prompted = Promise.withResolvers<undefined>();

  constructor(kind: Operation["kind"]) {
    this.kind = kind;
  }

  /** Once it is aborted, nothing more may be launched for it. */
  get signal(): AbortSignal {
    return this.#aborted.signal;
  }

  /** Resolves once a turn has sent its prompt, or has ended without. */
  get prompted(): Promise<unknown> {
    return this.#prompted.promise;
  }

  /** Takes the agent's arguments and variables out of a text. */
  readonly hide: Hide = (text) => (this.program ?? this.agent)?.hide(text) ?? text;

  fail(error: unknown): void {
    if (error !== OVER) this.failure ??= error;
  }

  notePrompt(): void {
    this.#prompted.resolve(undefined);
  }

  adopt(agent: Agent): Agent {
    this.agent = this.launched = agent;
    if (this.program) agent.hide = this.program.hide;
    if (this.#abortIntent) this.abort(this.signal.reason as Error, this.#abortIntent);
    return agent;
  }

  /** Ends what it has launched and not yet made ready. That has nothing to save. */
  abort(error: Error, intent: Intent): void {
    if (this.#unready) this.fail(error);
    this.stopClock();
    this.#abortIntent ??= intent;
    this.#aborted.abort(error);
    void this.stopUnready(intent);
  }

  /** The same, and an agent that is at work on it is asked to stop. */
  cancel(error: Error, intent = intentOf("closed", error.message)): void {
    this.isCancelled = true;
    this.abort(error, intent);
    this.cancelTurn?.().catch(() => undefined);
  }

  finish(): void {
    this.abort(OVER, FAILED_TO_START);
    this.notePrompt();
  }

  async stopUnready(intent = FAILED_TO_START): Promise<void> {
    await this.#unready?.stop(intent, { eofGraceMs: 0 });
  }

  /** Bounds a launch, from the host's first hook until the agent is ready. */
  startClock(limitMs: number): void {
    if (this.signal.aborted) return;
    this.#stopClock ??= startDeadline(limitMs, () => {
      const cause = `it opened no ACP session in ${limitMs} ms`;
      const remedy = "Check that the command starts an ACP server, or raise startupTimeoutMs.";
      this.abort(new Error(`${cause}. ${remedy}`), intentOf("failed-to-start", cause));
    });
  }

  stopClock(): void {
    this.#stopClock?.();
    this.#stopClock = undefined;
  }

  /** Runs a step that cannot itself be stopped, and gives up on it at an abort. */
  async guard<T>(step: () => T | Promise<T>): Promise<T> {
    const { promise: abortion, reject } = Promise.withResolvers<never>();
    const giveUp = (): void => reject(this.signal.reason);
    this.signal.addEventListener("abort", giveUp);
    try {
      this.signal.throwIfAborted();
      return await Promise.race([step(), abortion]);
    } catch (error) {
      this.fail(error);
      throw error;
    } finally {
      this.signal.removeEventListener("abort", giveUp);
    }
  }

  async callHook(hook: () => unknown): Promise<void> {
    await this.guard(hook).catch((error: unknown) => {
      this.isHostFailure = error === this.failure && error !== this.signal.reason;
      throw error;
    });
  }

  get #unready(): Agent | undefined {
    const tree = this.launched?.tree;
    return tree && !tree.isConfirmed && !tree.ending ? this.launched : undefined;
  }
}
