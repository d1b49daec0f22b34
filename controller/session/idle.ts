import { LONGEST_TIMER_MS } from "../../platform/clock.ts";
import { MOST_EXTRA_PERIODS } from "./activity.ts";
import type { Agent } from "./agent.ts";

/** How long a tree's CPU use is watched, once its time is up. */
const WATCH_MS = 1000;

/** Wakes a session when its agent may have stopped working, or has been idle for too long. */
export class IdleClock {
  #timer: NodeJS.Timeout | undefined;
  /** The periods that CPU use alone has earned, when the last began, and since when all else is idle. */
  #extra = { periods: 0, earnedAt: 0, since: 0 };

  /** Replaces whatever was to come. A time that no timer can hold comes early. */
  wakeIn(delayMs: number, wake: () => void): void {
    clearTimeout(this.#timer);
    if (delayMs === Infinity) this.#timer = undefined;
    else this.#timer = setTimeout(wake, Math.min(Math.max(0, delayMs), LONGEST_TIMER_MS)).unref();
  }

  /** A tree that is using the CPU when its time is up gets another period. */
  countDown(agent: Agent, since: number, periodMs: number, release: () => void): void {
    if (since !== this.#extra.since) this.#extra = { periods: 0, earnedAt: since, since };
    const { periods, earnedAt } = this.#extra;
    const leftMs = earnedAt + periodMs - performance.now();
    const again = (): void => this.countDown(agent, since, periodMs, release);
    const look = async (): Promise<void> => {
      const timer = this.#timer;
      const usesCpu =
        periods < MOST_EXTRA_PERIODS && (await agent.usesCpu(Math.min(WATCH_MS, periodMs)));
      if (timer !== this.#timer) return;
      if (usesCpu) this.#extra = { periods: periods + 1, earnedAt: performance.now(), since };
      if (usesCpu) again();
      else release();
    };
    this.wakeIn(leftMs, leftMs > LONGEST_TIMER_MS ? again : () => void look());
  }
}
