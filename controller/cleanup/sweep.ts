import { setTimeout } from "node:timers/promises";
import { createPacer } from "../../platform/pace.ts";
import { isEarlier, type ProcessTable } from "../../platform/table.ts";
import { KILL_LIMIT_MS } from "../../wrapper/protocol.ts";
import type { Context } from "../context.ts";
import { gatherEvidence, type Evidence } from "../proof/evidence.ts";
import type { Pursuit } from "./pursuit.ts";

const SHORTEST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;
/** On a slow machine the time limit alone could pass before a forking tree has been caught up with. */
const FEWEST_KILL_ROUNDS = 5;

/** SIGTERM to every verified tree, one grace period for them all, then SIGKILL until they are empty. */
export async function sweep(context: Context, pursuits: Pursuit[]): Promise<void> {
  const pace = createPacer();
  const asked = new Set<Pursuit>();
  let pending = pursuits;
  let table: ProcessTable | undefined;

  async function lookAgain(): Promise<void> {
    const evidence = await look(context, pending, table);
    table = evidence instanceof Error ? undefined : evidence.table;
    pending = pending.filter((pursuit) => pursuit.isPending);
  }
  async function signalAll(
    trees: Pursuit[],
    signal: NodeJS.Signals,
    reason?: string,
  ): Promise<void> {
    for (const pursuit of trees) {
      await pursuit.signal(signal, reason ?? pursuit.verdict.reason);
      await pace();
    }
  }
  /** Each tree is asked once, as soon as it is verified, which may take more than one look. */
  async function lookAndAsk(): Promise<void> {
    await lookAgain();
    const fresh = pending.filter((tree) => tree.verdict.answer === "ours" && !asked.has(tree));
    for (const pursuit of fresh) asked.add(pursuit);
    await Promise.all(fresh.map(recordAlive));
    await signalAll(fresh, "SIGTERM");
  }

  if (pursuits.length === 0) return;
  await lookAndAsk();

  const graceEnd = performance.now() + context.settings.graceMs;
  let pause = SHORTEST_PAUSE_MS;
  while (pending.length > 0 && performance.now() < graceEnd) {
    await setTimeout(Math.max(0, Math.min(pause, graceEnd - performance.now())));
    pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
    await lookAndAsk();
  }

  const killEnd = performance.now() + KILL_LIMIT_MS;
  for (let round = 0; pending.length > 0; round++) {
    if (round >= FEWEST_KILL_ROUNDS && performance.now() > killEnd) break;
    await signalAll(pending, "SIGKILL", "it outlasted the grace period");
    await setTimeout(SHORTEST_PAUSE_MS);
    await lookAgain();
  }
}

/** Gives every pursuit a fresh verdict, from one listing. */
export async function look(
  context: Context,
  pursuits: Pursuit[],
  previous?: ProcessTable,
): Promise<Evidence | Error> {
  const births = pursuits.map(({ claim }) => claim.bornSince);
  const detailsSince = births.reduce((a, b) => (isEarlier(a, b) ? a : b), births[0] ?? "0");
  const evidence = await gatherEvidence(context, { detailsSince, previous });
  const pace = createPacer();
  for (const pursuit of pursuits) {
    pursuit.judge(evidence);
    await pace();
  }
  return evidence;
}

export async function recordAlive({ claim, verdict }: Pursuit): Promise<void> {
  if (verdict.answer === "ours") await claim.record?.("alive", verdict.reason);
}
