import { setImmediate, setTimeout } from "node:timers/promises";

const SLICE_MS = 8;
const POLL_MS = 25;
const IDLE_POLL_MS = 1000;

/** `Container.changed` where the OS tells of no change. A wait with no deadline is in no hurry. */
export function nextPoll(timeoutMs: number): Promise<void> {
  return setTimeout(timeoutMs === Infinity ? IDLE_POLL_MS : Math.min(timeoutMs, POLL_MS));
}

/** Returns a function to await inside a long loop, so that the event loop keeps turning. */
export function createPacer(): () => Promise<void> {
  let sliceEnd = performance.now() + SLICE_MS;
  return async () => {
    if (performance.now() < sliceEnd) return;
    await setImmediate();
    sliceEnd = performance.now() + SLICE_MS;
  };
}
