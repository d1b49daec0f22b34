/** Looks at an agent while it has a turn, for signs that it will never answer. */
import { setTimeout } from "node:timers/promises";
import type { Agent } from "../acpx/index.ts";

const BEAT_MS = 500;
/** How often the jobs are noted while a tool runs, in case the host is killed. */
const BEATS_PER_CENSUS = 4;
/** How long an agent that has lost a process may be silent, if it cannot be asked about that. */
const DOUBT_LIMIT_MS = 6000;
/** An adapter may write about a loss as it happens. Only what it sends after this long shows that it works. */
const LAST_WORDS_MS = 1000;

export type Trouble = "stalled" | "engine-died";

/** Rejects once the signal is aborted. Time is counted in beats, so a frozen host blames no agent. */
export async function findTrouble(
  agent: Agent,
  settings: { stallTimeoutMs?: number },
  signal: AbortSignal,
): Promise<Trouble> {
  const { activity, census, engine, prompts, trees } = agent;
  const lastWordsMs = engine.isInDoubt ? 0 : LAST_WORDS_MS;
  // A server that an earlier turn left in a terminal is not what this turn waits for.
  const earlier = new Set(trees.terminals);
  const isWaiting = (): boolean =>
    activity.hasRequest || trees.terminals.some((each) => !each.isEnding && !earlier.has(each));
  let heardAt = activity.heardAt;
  let silentMs = 0;
  let doubtfulMs = 0;
  let hadTool = false;
  for (let beat = 1; ; beat++) {
    const { stallTimeoutMs = Infinity } = settings;
    const beatMs = Math.min(BEAT_MS, stallTimeoutMs / 2);
    await setTimeout(beatMs, undefined, { signal });
    if (!prompts.isPending) continue;
    const hasSpoken = activity.heardAt !== heardAt;
    heardAt = activity.heardAt;
    const isCensusDue = activity.hasTool && beat % BEATS_PER_CENSUS === 0;
    if (isCensusDue || hadTool !== activity.hasTool) void census.findJobs();
    hadTool = activity.hasTool;

    const state = await engine.examine();
    if (state === "dead") return "engine-died";
    doubtfulMs = state === "doubtful" ? doubtfulMs + beatMs : 0;
    if (hasSpoken && doubtfulMs > lastWordsMs) engine.dismissLosses();
    else if (doubtfulMs >= DOUBT_LIMIT_MS) {
      if (!isWaiting() && !(await showsWork(agent))) return "engine-died";
      // The work may be that of a tool which outlived the engine, so the doubt stays.
      doubtfulMs = lastWordsMs;
    }

    silentMs = hasSpoken || isWaiting() || activity.hasTool ? 0 : silentMs + beatMs;
    if (silentMs >= stallTimeoutMs) {
      const isWorking = await agent.usesCpu(beatMs);
      if (!isWorking && activity.heardAt === heardAt) return "stalled";
      silentMs = 0;
    }
  }
}

/** An open tool call counts only if its process still has its parent, which a dead engine's tool has not. */
async function showsWork(agent: Agent): Promise<boolean> {
  if (await agent.isConnected()) return true;
  const jobs = agent.activity.hasTool ? await agent.census.findJobs() : [];
  return jobs.some((job) => agent.census.isAttached(job)) || agent.usesCpu();
}
