import { settlesWithin } from "../../leases/timing.ts";
import type { Operation } from "./operation.ts";

const RECHECK_MS = 100;

type Limits = { maxLiveSessions?: number; startupTimeoutMs: number };
type Occupants = {
  /** How many are on their way out already. */
  countLeaving(): number;
  evict(count: number): void;
};

/** Keeps the number of agents within `maxLiveSessions`. Whoever waits longest is served first. */
export class Slots {
  #taken = 0;
  readonly #waiting = new Set<() => void>();
  readonly #limits: Limits;
  readonly #occupants: Occupants;

  constructor(limits: Limits, occupants: Occupants) {
    this.#limits = limits;
    this.#occupants = occupants;
  }

  /** Each one that is taken must be freed. */
  async take(operation: Operation): Promise<void> {
    const { signal } = operation;
    signal.throwIfAborted();
    const { promise: granted, resolve: grant, reject: giveUp } = Promise.withResolvers<undefined>();
    const wake = (): void => grant(undefined);
    this.#waiting.add(wake);
    this.balance();
    if (!this.#waiting.has(wake)) return;

    const full = new Error(
      `maxLiveSessions is ${this.#limits.maxLiveSessions ?? 0}, and no live session could be ` +
        "released in time. Close one, try again later, or raise maxLiveSessions.",
    );
    operation.obstacle = full;
    signal.addEventListener("abort", giveUp);
    let isSettled = await settlesWithin(granted, this.#limits.startupTimeoutMs);
    while (!isSettled && this.#occupants.countLeaving() > 0) {
      isSettled = await settlesWithin(granted, RECHECK_MS);
    }
    signal.removeEventListener("abort", giveUp);
    if (this.#waiting.delete(wake)) throw signal.aborted ? (signal.reason as Error) : full;
    operation.obstacle = undefined;
  }

  free(): void {
    this.#taken--;
    this.balance();
  }

  /** Called whenever a slot may have become free, or an agent idle. */
  balance(): void {
    const { maxLiveSessions = Infinity } = this.#limits;
    for (const wake of this.#waiting) {
      if (this.#taken >= maxLiveSessions) break;
      this.#taken++;
      this.#waiting.delete(wake);
      wake();
    }
    if (this.#waiting.size === 0) return;
    const staying = this.#taken - this.#occupants.countLeaving();
    this.#occupants.evict(staying + this.#waiting.size - maxLiveSessions);
  }
}
