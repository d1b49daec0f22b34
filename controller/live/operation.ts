import { AsyncLocalStorage } from "node:async_hooks";
import type { Hide } from "../../leases/start/secrets.ts";
import { intentOf, type Intent } from "../../leases/store/ending.ts";
import type { SessionOwnerFields } from "../../visibility/index.ts";
import type { Launch } from "./launch.ts";

const OVER = new Error("Nobody waits for this launch any more.");
const current = new AsyncLocalStorage<Operation>();

export type Purpose = {
  kind: "ensure" | "turn" | "control" | "discard" | "doctor";
  sessionKey?: string;
  /** ACPX's record. A one-shot session has none until it is open. */
  recordId?: string;
  /** Whose the session will be, once an ensure has opened it. */
  owner?: SessionOwnerFields;
};

export function closedError(): Error {
  return new Error("the session was closed meanwhile. Open it again.");
}

/** One thing that ACPX was asked to do, for which it may launch an agent. */
export class Operation {
  readonly purpose: Purpose;
  /** What was launched for it. */
  readonly launches: Launch[] = [];
  /** The agent that serves it, whoever launched that. */
  launch: Launch | undefined;
  /** The program that it began to launch, if it did. */
  program: string | undefined;
  /** Takes that program's arguments and variables out of a text. */
  hide: Hide = (text) => text;
  /** What it is waiting for, which is why it failed if ACPX's own time limit runs out. */
  obstacle: Error | undefined;
  /** The failure is one that a hook of the host threw. */
  isHostFailure = false;
  #failure: unknown;
  #abortIntent: Intent | undefined;
  #clock: NodeJS.Timeout | undefined;
  readonly #aborted = new AbortController();

  constructor(purpose: Purpose) {
    this.purpose = purpose;
  }

  /** The one whose work is running now. */
  static get current(): Operation | undefined {
    return current.getStore();
  }

  /** Once it is aborted, nothing more may be launched for it. */
  get signal(): AbortSignal {
    return this.#aborted.signal;
  }

  /** Why it failed, where that is better known here than to ACPX. */
  get failure(): unknown {
    return this.#failure ?? this.obstacle;
  }

  fail(error: unknown): void {
    if (error !== OVER) this.#failure ??= error;
  }

  /** An ensure that finds its session open does not use the agent. */
  usesAgentOf(recordId: string | undefined): boolean {
    const { kind, recordId: own } = this.purpose;
    return kind !== "ensure" && own !== undefined && own === recordId;
  }

  run<T>(step: () => T): T {
    return current.run(this, step);
  }

  adopt(launch: Launch): void {
    this.launches.push(launch);
    if (this.#abortIntent) this.abort(this.signal.reason as Error, this.#abortIntent);
  }

  /** Ends what it has launched and not yet handed over. That has no session, so nothing to save. */
  abort(error: Error, intent: Intent): void {
    if (this.#unclaimed.length > 0) this.fail(error);
    void this.#giveUp(error, intent);
  }

  /** The same, for when ACPX is done with it. */
  finish(): Promise<unknown> {
    return this.#giveUp(OVER, { cause: "failed-to-start" });
  }

  /** ACPX sets no limit of its own on a hook, or on a reconnect. */
  startClock(limitMs: number): void {
    if (this.signal.aborted) return;
    this.#clock ??= setTimeout(() => {
      const cause = `it opened no ACP session in ${limitMs} ms`;
      const remedy = "Check that the command starts an ACP server, or raise startupTimeoutMs.";
      this.abort(new Error(`${cause}. ${remedy}`), intentOf("failed-to-start", cause));
    }, limitMs);
  }

  stopClock(): void {
    clearTimeout(this.#clock);
    this.#clock = undefined;
  }

  /** Runs a step of a launch that cannot itself be stopped, and gives up on it at an abort. */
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

  get #unclaimed(): Launch[] {
    return this.launches.filter(({ isHandedOver, tree }) => !isHandedOver && !tree.ending);
  }

  #giveUp(error: Error, intent: Intent): Promise<unknown> {
    this.stopClock();
    this.#abortIntent ??= intent;
    this.#aborted.abort(error);
    return Promise.all(this.#unclaimed.map((launch) => launch.stop(intent, { eofGraceMs: 0 })));
  }
}
