import { readFileSync, writeFileSync } from "node:fs";

const SCORE_FILE = "/proc/self/oom_score_adj";

/**
 * A child is born with its parent's score, so this process holds the higher one while it spawns.
 * Any user may go back down to where it was.
 */
export function withOomScore<T>(score: number | undefined, spawn: () => T): T {
  const former = score === undefined ? undefined : raiseScore(score);
  try {
    return spawn();
  } finally {
    if (former !== undefined) changeScore(() => former);
  }
}

function raiseScore(score: number): number | undefined {
  return changeScore((own) => Math.max(own, score));
}

/** Gives the former score. A sandbox may forbid the change, and the command should run anyway. */
function changeScore(change: (own: number) => number): number | undefined {
  try {
    const own = Number(readFileSync(SCORE_FILE, "utf8"));
    writeFileSync(SCORE_FILE, String(change(own)));
    return own;
  } catch {
    return undefined;
  }
}
