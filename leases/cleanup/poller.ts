import { Alarm } from "../../platform/alarm.ts";

export const SHORTEST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;
/** A pause that ends this late was not waited for: this process was frozen, or blocked. */
const FROZEN_MS = 500;

/**
 * Waits for other processes. Its clock leaves out the time in which this process did not run,
 * since the others may have been frozen too, or still be waiting for the end of their input.
 */
export class Poller {
  #frozenMs = 0;
  readonly #alarm = new Alarm();

  get now(): number {
    return performance.now() - this.#frozenMs;
  }

  since(time: number): number {
    return this.now - time;
  }

  /** Cuts the present pause short, or else the next one. */
  wake(): void {
    this.#alarm.ring();
  }

  async pause(ms: number): Promise<void> {
    const dueAt = this.now + ms;
    await this.#alarm.wait(ms);
    const lateMs = this.since(dueAt);
    if (lateMs > FROZEN_MS) this.#frozenMs += lateMs;
  }

  /** Repeats a check, less and less often, until the condition ends or the time is up. */
  async pollWhile(
    condition: () => boolean,
    timeLeftMs: () => number,
    check?: () => Promise<unknown>,
  ): Promise<void> {
    for (let pauseMs = SHORTEST_PAUSE_MS; timeLeftMs() > 0 && condition(); pauseMs *= 2) {
      await this.pause(Math.min(pauseMs, LONGEST_PAUSE_MS, timeLeftMs()));
      await check?.();
    }
  }
}
