import { setImmediate } from "node:timers/promises";
import { LONGEST_TIMER_MS } from "../platform/clock.ts";

/** Those who wait in it go on in order, one to each round of the event loop, once `isReady` resolves. */
export function createLine(isReady?: () => Promise<unknown>): () => Promise<unknown> {
  let last: Promise<unknown> = Promise.resolve();
  return () => (last = last.then(() => setImmediate()).then(isReady));
}

/** Whether the promise settled in time. Its result, or its failure, is left to the caller. */
export async function settlesWithin(
  promise: Promise<unknown>,
  timeoutMs: number,
): Promise<boolean> {
  const { promise: outcome, resolve } = Promise.withResolvers<boolean>();
  const timer = setTimeout(resolve, Math.min(timeoutMs, LONGEST_TIMER_MS), false);
  void Promise.allSettled([promise]).then(() => resolve(true));
  try {
    return await outcome;
  } finally {
    clearTimeout(timer);
  }
}

/** Runs tasks that share a key one after another. */
export class KeyedQueue {
  readonly #tails = new Map<string, Promise<unknown>>();

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#tails.get(key) ?? Promise.resolve()).then(task);
    const tail: Promise<unknown> = Promise.allSettled([result]).then(
      () => this.#tails.get(key) === tail && this.#tails.delete(key),
    );
    this.#tails.set(key, tail);
    return result;
  }

  drained(): Promise<unknown> {
    return Promise.all(this.#tails.values());
  }
}
