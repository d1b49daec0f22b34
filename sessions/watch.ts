/** Looks at an agent while it has a turn, for signs that it will never answer. */
import { setTimeout } from "node:timers/promises";
import type { Agent } from "../acpx/index.ts";

const BEAT_MS = 500;
/** How long an agent that has lost a process may be silent, if it cannot be asked about that. */
const DOUBT_LIMIT_MS = 6000;
/** It may report the loss itself. Only what it sends later shows that it still works. */
const LAST_WORDS_MS = 1000;

export type Trouble = "stalled" | "engine-died";

/** Rejects once the signal is aborted. Time is counted in beats, so a frozen host blames no agent. */
export async function findTrouble(
  agent: Agent,
  settings: { stallTimeoutMs?: number },
  signal: AbortSignal,
): Promise<Trouble> {
  const { activity, census, engine, prompts } = agent;
  let heardAt = activity.heardAt;
  let silentMs = 0;
  let doubtfulMs = 0;
  let hadTool = false;
  for (;;) {
    const { stallTimeoutMs = Infinity } = settings;
    const beatMs = Math.min(BEAT_MS, stallTimeoutMs / 2);
    await setTimeout(beatMs, undefined, { signal });
    if (!prompts.isPending) continue;
    const hasSpoken = activity.heardAt !== heardAt;
    heardAt = activity.heardAt;
    if (hadTool !== activity.hasTool) void census.findJobs();
    hadTool = activity.hasTool;

    const state = await engine.examine();
    if (state === "dead") return "engine-died";
    doubtfulMs = state === "doubtful" ? doubtfulMs + beatMs : 0;
    if (hasSpoken && doubtfulMs > LAST_WORDS_MS) engine.forgive();
    else if (doubtfulMs >= DOUBT_LIMIT_MS) {
      if (!(await worksWithoutEngine(agent))) return "engine-died";
      engine.forgive();
    }

    silentMs = hasSpoken || isWaiting(agent) || activity.hasTool ? 0 : silentMs + beatMs;
    if (silentMs >= stallTimeoutMs) {
      const isWorking = await agent.usesCpu(beatMs);
      if (!isWorking && activity.heardAt === heardAt) return "stalled";
      silentMs = 0;
    }
  }
}

function isWaiting({ activity, trees }: Agent): boolean {
  return activity.hasRequest || trees.hasRunningTerminal;
}

/** A tool of a dead engine's is still open, but its process has lost its parent. */
async function worksWithoutEngine(agent: Agent): Promise<boolean> {
  if (isWaiting(agent) || (await agent.isConnected())) return true;
  const jobs = agent.activity.hasTool ? await agent.census.findJobs() : [];
  return jobs.some((job) => agent.census.isAttached(job)) || agent.usesCpu();
}
