/** With a second's grace, a tree is gone within five seconds of going over a limit. */
export const LONGEST_INTERVAL_MS = 2500;
export const SHORTEST_INTERVAL_MS = 100;
/** A session can sit near its limit for hours, and only growth earns the shortest interval. */
const SHORTEST_STEADY_INTERVAL_MS = 500;

/** `share` is of the nearest limit, so that 1 is at it. */
export function intervalFor(share: number, growthPerMs: number): number {
  const room = Math.max(0, 1 - share);
  const forNearness = Math.max(SHORTEST_STEADY_INTERVAL_MS, LONGEST_INTERVAL_MS * room * 2);
  // Growth may have begun late in the last interval, and so be faster than it seems.
  const forGrowth = growthPerMs > 0 ? room / growthPerMs / 8 : Infinity;
  const interval = Math.min(LONGEST_INTERVAL_MS, forNearness, forGrowth);
  return Math.max(SHORTEST_INTERVAL_MS, Math.round(interval));
}
