/** The first use of `performance` or `node:timers/promises` would cost the wrapper milliseconds. */

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Milliseconds on a clock that is never set. */
export function now(): number {
  return process.uptime() * 1000;
}

export function delay(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
