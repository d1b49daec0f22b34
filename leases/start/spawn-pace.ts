/**
 * A spawn blocks the event loop until the child has had a processor. So each gets a round of the
 * loop to itself, and waits while every processor is busy starting another wrapper.
 */
import { availableParallelism } from "node:os";
import { onePerLoopRound, settlesWithin } from "../timing.ts";

/** A wrapper that hangs holds up the next for only this long. */
const LONGEST_START_MS = 250;

const starting = new Set<Promise<unknown>>();

export const waitToSpawn = onePerLoopRound(async () => {
  while (starting.size >= availableParallelism()) await Promise.race(starting);
});

export function countAsStarting(started: Promise<unknown>): void {
  const wait: Promise<unknown> = settlesWithin(started, LONGEST_START_MS).then(() =>
    starting.delete(wait),
  );
  starting.add(wait);
}
