import { setImmediate } from "node:timers/promises";

/** Callers go on in order, each in a turn of the event loop of its own, once `isReady` resolves. */
export function createTurns(isReady?: () => Promise<unknown>): () => Promise<unknown> {
  let last: Promise<unknown> = Promise.resolve();
  return () => (last = last.then(() => setImmediate()).then(isReady));
}

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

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
