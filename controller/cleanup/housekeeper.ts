import { errorMessage } from "../../platform/errors.ts";
import type { State } from "../context.ts";
import type { Launches } from "../launch/launches.ts";
import { expireFinished } from "./retention.ts";

const SHORTEST_INTERVAL_MS = 1000;
const LONGEST_INTERVAL_MS = 10 * 60_000;
/** The share of the cap by which finished leases may overshoot it between two rounds. */
const OVERSHOOT = 0.1;

/** Keeps a long-running host's state bounded, and never keeps the host alive. */
export class Housekeeper {
  #finishedSinceRound = 0;
  #round: Promise<void> = Promise.resolve();
  readonly #timer: NodeJS.Timeout;
  readonly #state: State;
  readonly #wrapperPath: string;

  constructor(state: State, launches: Launches, wrapperPath: string) {
    const { retentionMs, maxFinishedLeases } = state.settings;
    this.#state = state;
    this.#wrapperPath = wrapperPath;

    const interval = Math.max(SHORTEST_INTERVAL_MS, Math.min(retentionMs, LONGEST_INTERVAL_MS));
    this.#timer = setInterval(
      () => void Promise.all([launches.retry(), this.run()]),
      interval,
    ).unref();
    launches.onFinished = () => {
      if (++this.#finishedSinceRound > maxFinishedLeases * OVERSHOOT) void this.run();
    };
  }

  run(): Promise<void> {
    this.#finishedSinceRound = 0;
    this.#round = this.#round
      .then(() => expireFinished(this.#state, this.#wrapperPath))
      .catch((error: unknown) => {
        this.#state.emit({ type: "problem", reason: `expiry failed: ${errorMessage(error)}` });
      });
    return this.#round;
  }

  stop(): Promise<void> {
    clearInterval(this.#timer);
    return this.#round;
  }
}
