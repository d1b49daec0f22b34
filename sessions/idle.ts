import { MOST_EXTRA_PERIODS } from "../acpx/index.ts";
import { LONGEST_TIMER_MS } from "../platform/clock.ts";

/** How long a tree's CPU use is watched, once its time is up. */
const WATCH_MS = 1000;

type Idler = { usesCpu(watchMs: number): Promise<boolean>; release(cause: "idle"): void };

/** Wakes a session when its agent may have stopped working, or has been idle for too long. */
export class IdleClock {
  #timer: NodeJS.Timeout | undefined;
  /** The periods that CPU use alone has earned, when the last began, and since when all else is idle. */
  #extra = { periods: 0, earnedAt: 0, since: 0 };

  /** Replaces the pending timer. A delay that is too long for a timer is cut short. */
  wakeIn(delayMs: number, wake: () => void): void {
    clearTimeout(this.#timer);
    if (delayMs === Infinity) this.#timer = undefined;
    else this.#timer = setTimeout(wake, Math.min(Math.max(0, delayMs), LONGEST_TIMER_MS)).unref();
  }

  /** A tree that is using the CPU when its time is up gets another period. */
  countDown(session: Idler, since: number, periodMs: number): void {
    if (since !== this.#extra.since) this.#extra = { periods: 0, earnedAt: since, since };
    const { periods, earnedAt } = this.#extra;
    const leftMs = earnedAt + periodMs - performance.now();
    const again = (): void => this.countDown(session, since, periodMs);
    const look = async (): Promise<void> => {
      const timer = this.#timer;
      const usesCpu =
        periods < MOST_EXTRA_PERIODS && (await session.usesCpu(Math.min(WATCH_MS, periodMs)));
      if (timer !== this.#timer) return;
      if (usesCpu) this.#extra = { periods: periods + 1, earnedAt: performance.now(), since };
      if (usesCpu) again();
      else session.release("idle");
    };
    this.wakeIn(leftMs, leftMs > LONGEST_TIMER_MS ? again : () => void look());
  }
}
