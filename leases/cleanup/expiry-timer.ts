import { describeFailure } from "../store/files.ts";
import type { StateDir } from "../store/state-dir.ts";
import { expireFinished, type Leftovers, type Retention } from "./expire.ts";

const SHORTEST_INTERVAL_MS = 1000;
const LONGEST_INTERVAL_MS = 10 * 60_000;
/** The share of the cap by which finished leases may overshoot it between two rounds. */
const OVERSHOOT = 0.1;

/** Keeps a long-running host's state bounded, and never keeps the host alive. */
export class ExpiryTimer {
  #finishedSinceRound = 0;
  #round: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  readonly #state: StateDir;
  readonly #retention: Retention;
  readonly #leftovers: Leftovers;

  constructor(state: StateDir, retention: Retention, leftovers: Leftovers) {
    this.#state = state;
    this.#retention = retention;
    this.#leftovers = leftovers;
  }

  /** Called again when the retention changes. `alongside` is the host's other periodic work. */
  start(alongside: () => Promise<unknown>): void {
    const interval = Math.min(this.#retention.retentionMs, LONGEST_INTERVAL_MS);
    clearInterval(this.#timer);
    this.#timer = setInterval(
      () => void Promise.all([alongside(), this.run()]),
      Math.max(SHORTEST_INTERVAL_MS, interval),
    ).unref();
  }

  countFinished(): void {
    if (++this.#finishedSinceRound > this.#retention.maxFinishedLeases * OVERSHOOT) void this.run();
  }

  run(): Promise<void> {
    this.#finishedSinceRound = 0;
    this.#round = this.#round
      .then(() => expireFinished(this.#state, this.#retention, this.#leftovers))
      .catch((error: unknown) => {
        this.#state.emit({ type: "problem", reason: `expiry failed: ${describeFailure(error)}` });
      });
    return this.#round;
  }

  stop(): Promise<void> {
    clearInterval(this.#timer);
    return this.#round;
  }
}
