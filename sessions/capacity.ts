import { settlesWithin } from "../leases/internal.ts";

const RECHECK_MS = 100;

type Limits = { maxLiveSessions?: number; startupTimeoutMs: number };

export type Occupant = {
  /** Its agent is on its way out already. */
  readonly isLeaving: boolean;
  readonly idleSince: number;
  readonly mayBeReleased: boolean;
  usesCpu(): Promise<boolean>;
  release(cause: "evicted"): void;
};

/** Keeps the number of agents within `maxLiveSessions`. Whoever waits longest is served first. */
export class Capacity {
  #isEvicting = false;
  readonly #occupants = new Set<Occupant>();
  readonly #waiting = new Map<Occupant, () => void>();
  readonly #limits: Limits;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  get isFull(): boolean {
    return this.#occupants.size >= (this.#limits.maxLiveSessions ?? Infinity);
  }

  /** Waits for a place, and evicts an idle agent if need be. The place is held until `free`. */
  async admit(occupant: Occupant, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const { promise: answered, resolve } = Promise.withResolvers<undefined>();
    const wake = (): void => resolve(undefined);
    this.#waiting.set(occupant, wake);
    this.balance();
    if (!this.#waiting.has(occupant)) return;

    signal.addEventListener("abort", wake);
    let isAnswered = await settlesWithin(answered, this.#limits.startupTimeoutMs);
    while (!isAnswered && (this.#isEvicting || this.#staying < this.#occupants.size)) {
      isAnswered = await settlesWithin(answered, RECHECK_MS);
    }
    signal.removeEventListener("abort", wake);
    if (!this.#waiting.delete(occupant)) return;
    signal.throwIfAborted();
    throw new Error(
      `maxLiveSessions is ${this.#limits.maxLiveSessions ?? 0}, and no live session could be ` +
        "released in time. Close one, try again later, or raise maxLiveSessions.",
    );
  }

  free(occupant: Occupant): void {
    this.#occupants.delete(occupant);
  }

  /** Called whenever room may have become free, or an agent idle. */
  balance(): void {
    for (const [occupant, wake] of this.#waiting) {
      if (this.isFull) break;
      this.#occupants.add(occupant);
      this.#waiting.delete(occupant);
      wake();
    }
    if (!this.#isEvicting && this.#excess > 0) void this.#evict();
  }

  /** The agent that has been idle longest goes first, but one that is still using the CPU goes last. */
  async #evict(): Promise<void> {
    this.#isEvicting = true;
    const findIdle = (): Occupant[] => [...this.#occupants].filter((each) => each.mayBeReleased);
    const idle = findIdle();
    const hasChoice = idle.length > this.#excess;
    const usesCpu = hasChoice ? await Promise.all(idle.map((each) => each.usesCpu())) : [];
    const rank = (occupant: Occupant): number => Number(usesCpu[idle.indexOf(occupant)] ?? true);
    for (const occupant of findIdle().sort(
      (a, b) => rank(a) - rank(b) || a.idleSince - b.idleSince,
    )) {
      if (this.#excess > 0) occupant.release("evicted");
    }
    this.#isEvicting = false;
  }

  /** How many have to leave for all who wait to get in. */
  get #excess(): number {
    const { maxLiveSessions = Infinity } = this.#limits;
    return this.#waiting.size === 0 ? 0 : this.#staying + this.#waiting.size - maxLiveSessions;
  }

  get #staying(): number {
    return [...this.#occupants].filter(({ isLeaving }) => !isLeaving).length;
  }
}
