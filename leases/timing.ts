import { setImmediate } from "node:timers/promises";

const STEP_MS = 250;
/** A step that ends this late was not waited for: the host was frozen, or blocked. */
const FROZEN_MS = 500;

/** Each caller goes on in a round of the event loop of its own, in order, once `isReady` resolves. */
export function onePerLoopRound(isReady?: () => Promise<unknown>): () => Promise<unknown> {
  let last: Promise<unknown> = Promise.resolve();
  return () => (last = last.then(() => setImmediate()).then(isReady));
}

/**
 * A time limit for another process. Time in which this one did not run is not counted, since it
 * could not have heard an answer. Returns a function that cancels it.
 */
export function startDeadline(limitMs: number, onPassed: () => void): () => void {
  let timer: NodeJS.Timeout;
  (function wait(remainingMs: number): void {
    const stepMs = Math.min(remainingMs, STEP_MS);
    const dueAt = performance.now() + stepMs;
    timer = setTimeout(() => {
      if (performance.now() - dueAt > FROZEN_MS) wait(remainingMs);
      else if (remainingMs > stepMs) wait(remainingMs - stepMs);
      else onPassed();
    }, stepMs);
  })(limitMs);
  return () => clearTimeout(timer);
}

/** Whether the promise settled in time. Its result, or its failure, is left to the caller. */
export function settlesWithin(promise: Promise<unknown>, limitMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = startDeadline(limitMs, () => resolve(false));
    void Promise.allSettled([promise]).then(() => {
      cancel();
      resolve(true);
    });
  });
}

/** Runs tasks one after another. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();
  #length = 0;

  get isEmpty(): boolean {
    return this.#length === 0;
  }

  /** Resolves once the tasks that are in it now have ended. */
  get drained(): Promise<unknown> {
    return this.#last;
  }

  run<T>(task: () => T | Promise<T>): Promise<T> {
    this.#length++;
    const result = this.#last.then(task).finally(() => this.#length--);
    this.#last = Promise.allSettled([result]).then(() => undefined);
    return result;
  }
}
