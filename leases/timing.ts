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

/** Stops waiting for a step once the signal is aborted. The step itself goes on. */
export async function unlessAborted<T>(step: T | Promise<T>, signal: AbortSignal): Promise<T> {
  const { promise: abortion, reject } = Promise.withResolvers<never>();
  const giveUp = (): void => reject(signal.reason);
  if (signal.aborted) giveUp();
  signal.addEventListener("abort", giveUp);
  try {
    return await Promise.race([abortion, step]);
  } finally {
    signal.removeEventListener("abort", giveUp);
  }
}

/** A deadline that can be set again, or taken away. */
export class Clock {
  #cancel: (() => void) | undefined;

  /** Replaces any earlier deadline. A limit of 0 means none. */
  start(limitMs: number, onPassed: () => void): void {
    this.stop();
    if (limitMs > 0) this.#cancel = startDeadline(limitMs, onPassed);
  }

  stop(): void {
    this.#cancel?.();
  }
}

/** Runs tasks one after another. Tasks in different lanes do not wait for each other. */
export class Queue {
  readonly #lastByLane = new Map<string, Promise<unknown>>();

  get isEmpty(): boolean {
    return this.#lastByLane.size === 0;
  }

  /** Resolves once the tasks that are in it now have ended. */
  get drained(): Promise<unknown> {
    return Promise.all(this.#lastByLane.values());
  }

  run<T>(task: () => T | Promise<T>, lane = ""): Promise<T> {
    const before = this.#lastByLane.get(lane) ?? Promise.resolve();
    const result = before.then(task).finally(() => {
      if (this.#lastByLane.get(lane) === ended) this.#lastByLane.delete(lane);
    });
    const ended: Promise<unknown> = Promise.allSettled([result]).then(() => undefined);
    this.#lastByLane.set(lane, ended);
    return result;
  }
}
