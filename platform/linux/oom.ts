import { readFileSync, writeFileSync } from "node:fs";
import type { ProcessIdentity } from "../types.ts";
import { readProcess } from "./proc.ts";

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

/** A process that forbids tracing keeps its score, since only root may write it. */
export function resetOomScore(processes: readonly ProcessIdentity[], from: number): void {
  if (processes.length === 0) return;
  const own = readScore(process.pid);
  for (const { pid, birth } of own < from ? processes : []) {
    if (readScore(pid) !== from || readProcess(pid)?.birth !== birth) continue;
    changeScore(() => own, pid);
  }
}

/** If this process has one of these scores, it takes that of its nearest ancestor with a lower one. */
export function shedOomScore(scores: readonly number[]): void {
  const own = readScore(process.pid);
  if (!scores.includes(own)) return;
  for (let pid = process.ppid; pid > 0; pid = readProcess(pid)?.parentPid ?? 0) {
    const theirs = Math.max(0, readScore(pid));
    if (theirs < own) return void changeScore(() => theirs);
  }
}

function readScore(pid: number): number {
  try {
    return Number(readFileSync(`/proc/${pid}/oom_score_adj`, "utf8"));
  } catch {
    return NaN;
  }
}

function raiseScore(score: number): number | undefined {
  return changeScore((own) => Math.max(own, score));
}

/** Gives the former score. A sandbox may forbid the change, and the command should run anyway. */
function changeScore(change: (own: number) => number, pid = process.pid): number | undefined {
  const file = `/proc/${pid}/oom_score_adj`;
  try {
    const own = Number(readFileSync(file, "utf8"));
    writeFileSync(file, String(change(own)));
    return own;
  } catch {
    return undefined;
  }
}
