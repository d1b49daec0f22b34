import { LONGEST_TIMER_MS } from "./clock.ts";

/** Wakes whoever waits for a tree to change. A ring that nobody waits for is kept for the next wait. */
export class Alarm {
  #rung = Promise.withResolvers<undefined>();

  ring(): void {
    this.#rung.resolve(undefined);
  }

  async wait(timeoutMs: number): Promise<void> {
    // Node warns on stderr of a delay that is negative, as the time to a deadline can be.
    const delayMs = Math.max(0, Math.min(timeoutMs, LONGEST_TIMER_MS));
    const timer = setTimeout(() => this.ring(), delayMs);
    await this.#rung.promise;
    clearTimeout(timer);
    this.#rung = Promise.withResolvers();
  }
}
