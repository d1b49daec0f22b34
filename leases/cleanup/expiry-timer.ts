import { describeFailure } from "../store/files.ts";
import { Queue } from "../timing.ts";
import { expireFinished, type ExpiryScope, type Leftovers } from "./expire.ts";

const SHORTEST_INTERVAL_MS = 1000;
const LONGEST_INTERVAL_MS = 10 * 60_000;
/** The share of the cap by which finished leases may overshoot it between two rounds. */
const OVERSHOOT = 0.1;

/** Something else in the state directory that grows old, such as a controller's closed sessions. */
export type OtherExpiry = { retentionMs(): number | undefined; run(): Promise<unknown> };

/** Keeps a long-running host's state bounded, and never keeps the host alive. */
export class ExpiryTimer {
  #finishedSinceRound = 0;
  #timer: NodeJS.Timeout | undefined;
  readonly #rounds = new Queue();
  readonly #scope: ExpiryScope;
  readonly #leftovers: Leftovers;
  readonly #other: OtherExpiry | undefined;

  constructor(scope: ExpiryScope, leftovers: Leftovers, other?: OtherExpiry) {
    this.#scope = scope;
    this.#leftovers = leftovers;
    this.#other = other;
  }

  /** Called again when the retention changes. `alongside` is the host's other periodic work. */
  start(alongside: () => Promise<unknown>): void {
    const otherMs = this.#other?.retentionMs() ?? Infinity;
    const interval = Math.min(this.#scope.settings.retentionMs, otherMs, LONGEST_INTERVAL_MS);
    clearInterval(this.#timer);
    this.#timer = setInterval(
      () => void Promise.all([alongside(), this.#rounds.isEmpty && this.run()]),
      Math.max(SHORTEST_INTERVAL_MS, interval),
    ).unref();
  }

  countFinished(): void {
    if (++this.#finishedSinceRound > this.#scope.settings.maxFinishedLeases * OVERSHOOT)
      void this.run();
  }

  run(): Promise<void> {
    this.#finishedSinceRound = 0;
    const round = async (): Promise<void> => {
      await expireFinished(this.#scope, this.#leftovers);
      await this.#other?.run();
    };
    return this.#rounds.run(round).catch((error: unknown) => {
      this.#scope.state.emit({
        type: "problem",
        reason: `expiry failed: ${describeFailure(error)}`,
      });
    });
  }

  stop(): Promise<unknown> {
    clearInterval(this.#timer);
    return this.#rounds.drained;
  }
}
