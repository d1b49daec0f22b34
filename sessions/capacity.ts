import { settlesWithin, unlessAborted } from "../leases/internal.ts";
import type { IdleWatch } from "./idle.ts";

const RECHECK_MS = 100;

type Limits = { maxLiveSessions?: number; startupTimeoutMs: number };

/** `isLeaving` means that its agent is on its way out already. */
type Occupant = { readonly isLeaving: boolean; readonly idle: IdleWatch | undefined };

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
    const admitted = new Promise<void>((resolve) => this.#waiting.set(occupant, resolve));
    const answered = unlessAborted(admitted, signal);
    this.balance();
    let isAnswered = await settlesWithin(answered, this.#limits.startupTimeoutMs);
    // An agent that is on its way out is worth waiting for, beyond the limit.
    while (!isAnswered && (this.#isEvicting || this.#staying < this.#occupants.size)) {
      isAnswered = await settlesWithin(answered, RECHECK_MS);
    }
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
    for (const [occupant, admit] of this.#waiting) {
      if (this.isFull) break;
      this.#occupants.add(occupant);
      this.#waiting.delete(occupant);
      admit();
    }
    if (!this.#isEvicting && this.#excess > 0) void this.#evict();
  }

  /** The agent that has been idle longest goes first, but one that is still using the CPU goes last. */
  async #evict(): Promise<void> {
    this.#isEvicting = true;
    const idle = this.#releasable;
    const hasChoice = idle.length > this.#excess;
    const usesCpu = hasChoice ? await Promise.all(idle.map((each) => each.usesCpu())) : [];
    const quiet = this.#releasable.filter((each) => usesCpu[idle.indexOf(each)] === false);
    for (const each of [...quiet, ...this.#releasable])
      if (this.#excess > 0) each.release("evicted");
    this.#isEvicting = false;
  }

  get #releasable(): IdleWatch[] {
    const watches = [...this.#occupants].flatMap(({ idle }) => (idle?.mayRelease() ? idle : []));
    return watches.sort((a, b) => a.since - b.since);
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
