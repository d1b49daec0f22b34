import { delay, now } from "./clock.ts";

const SLICE_MS = 8;
const POLL_MS = 25;
const IDLE_POLL_MS = 1000;

/** `Container.changed` where the OS tells of no change. A wait with no deadline is in no hurry. */
export function nextPoll(timeoutMs: number): Promise<void> {
  return delay(timeoutMs === Infinity ? IDLE_POLL_MS : Math.min(timeoutMs, POLL_MS));
}

/** Returns a function to await inside a long loop, so that the event loop keeps turning. */
export function createPacer(): () => Promise<void> {
  let sliceEnd = now() + SLICE_MS;
  return async () => {
    if (now() < sliceEnd) return;
    await new Promise((resolve) => setImmediate(resolve));
    sliceEnd = now() + SLICE_MS;
  };
}
