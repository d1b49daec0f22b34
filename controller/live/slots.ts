import { settlesWithin } from "../../leases/timing.ts";

type Limits = { maxLiveSessions?: number; startupTimeoutMs: number };

/** Keeps the number of agents within `maxLiveSessions`. Whoever waits longest is served first. */
export class Slots {
  #taken = 0;
  readonly #waiting = new Set<() => void>();
  readonly #limits: Limits;
  readonly #makeRoom: (shortfall: number) => void;

  constructor(limits: Limits, makeRoom: (shortfall: number) => void) {
    this.#limits = limits;
    this.#makeRoom = makeRoom;
  }

  /** Each one that is taken must be freed. */
  async take(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const { promise: granted, resolve: grant, reject: giveUp } = Promise.withResolvers<undefined>();
    const wake = (): void => grant(undefined);
    this.#waiting.add(wake);
    signal.addEventListener("abort", giveUp);
    this.balance();
    await settlesWithin(granted, this.#limits.startupTimeoutMs);
    signal.removeEventListener("abort", giveUp);
    if (!this.#waiting.delete(wake)) return;

    signal.throwIfAborted();
    const { maxLiveSessions = 0, startupTimeoutMs } = this.#limits;
    throw new Error(
      `maxLiveSessions is ${maxLiveSessions}, and for ${startupTimeoutMs} ms every live session was ` +
        "busy or could not be resumed. Close one, try again later, or raise maxLiveSessions.",
    );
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
    if (this.#waiting.size > 0) this.#makeRoom(this.#taken + this.#waiting.size - maxLiveSessions);
  }
}
