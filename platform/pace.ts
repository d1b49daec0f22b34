import { setImmediate } from "node:timers/promises";

const SLICE_MS = 8;

/** Returns a function to await inside a long loop, so that the event loop keeps turning. */
export function createPacer(): () => Promise<void> {
  let sliceEnd = performance.now() + SLICE_MS;
  return async () => {
    if (performance.now() < sliceEnd) return;
    await setImmediate();
    sliceEnd = performance.now() + SLICE_MS;
  };
}
