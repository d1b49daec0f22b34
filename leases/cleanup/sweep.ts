import { setTimeout } from "node:timers/promises";
import { createPacer } from "../../platform/pace.ts";
import type { ProcessTable } from "../../platform/table.ts";
import { KILL_LIMIT_MS } from "../../wrapper/protocol.ts";
import type { Evidence } from "../proof/evidence.ts";
import { earliest, type Observer, type Query } from "../proof/observer.ts";
import type { Cleanup } from "./cleanup.ts";

/** What a wrapper may need beyond its grace period, to kill its tree and exit. */
export const TEARDOWN_MARGIN_MS = 500;
const SHORTEST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 200;
/** On a slow machine the time limit alone could pass before a forking tree has been caught up with. */
const FEWEST_KILL_ROUNDS = 5;
/** Each holds a file descriptor while it is written. */
const WRITES_AT_ONCE = 32;

/**
 * SIGTERM to every verified tree that has not had it, then SIGKILL until they are empty. They share
 * one grace period, which starts with the last SIGTERM.
 */
export async function sweep(
  observer: Observer,
  cleanups: Cleanup[],
  graceMs: number,
): Promise<void> {
  const pace = createPacer();
  const asked = new Set<Cleanup>();
  let pending = cleanups;
  let previous: ProcessTable | undefined;
  let graceEnd: number | undefined;

  async function lookAgain(): Promise<void> {
    const evidence = await look(observer, pending, { previous });
    previous = evidence instanceof Error ? undefined : evidence.table;
    pending = pending.filter((cleanup) => cleanup.isPending);
  }
  /** Each tree is asked once, as soon as it is verified, which may take more than one look. */
  async function lookAndAsk(): Promise<void> {
    await lookAgain();
    const fresh = pending.filter((tree) => tree.verdict.answer === "ours" && !asked.has(tree));
    await markClosing(fresh);
    for (const cleanup of fresh) {
      asked.add(cleanup);
      const usedMs = cleanup.target.sinceSigtermMs?.();
      const isFirst = usedMs === undefined && (cleanup.target.claimSigterm?.() ?? true);
      if (isFirst) await cleanup.signal("SIGTERM", cleanup.verdict.reason);
      graceEnd = Math.max(graceEnd ?? 0, performance.now() + graceMs - (usedMs ?? 0));
      await pace();
    }
  }

  if (cleanups.length === 0) return;
  await lookAndAsk();
  const doubtEnd = performance.now() + graceMs;
  const timeLeft = (): number => (graceEnd ?? doubtEnd) - performance.now();
  while (pending.length > 0 && timeLeft() > 0) {
    await pollWhile(() => pending.length > 0, timeLeft(), lookAndAsk);
  }

  const killEnd = performance.now() + KILL_LIMIT_MS;
  for (let round = 0; pending.length > 0; round++) {
    if (round >= FEWEST_KILL_ROUNDS && performance.now() > killEnd) break;
    for (const cleanup of pending) {
      await cleanup.signal("SIGKILL", "it outlasted the grace period");
      await pace();
    }
    await setTimeout(SHORTEST_PAUSE_MS);
    await lookAgain();
  }
}

/** The ladder's first rung, for trees whose input has ended. Gives those that are still there. */
export async function letThemEnd(
  observer: Observer,
  cleanups: Cleanup[],
  timeLeftMs: () => number,
): Promise<Cleanup[]> {
  const pending = (): Cleanup[] => cleanups.filter(({ isPending }) => isPending);
  // An ACP terminal or a probe has no input, and a tree that has had SIGTERM is past this rung.
  const mayEnd = ({ target }: Cleanup): boolean =>
    !!target.lease && !target.lease.role && target.sinceSigtermMs?.() === undefined;
  await look(observer, cleanups);
  await pollWhile(
    () => timeLeftMs() > 0 && pending().some(mayEnd),
    timeLeftMs(),
    () => look(observer, pending()),
  );
  return pending();
}

/** Gives every clean-up a fresh verdict, from one listing. */
export async function look(
  observer: Observer,
  cleanups: Cleanup[],
  known: Pick<Query, "previous" | "leases"> = {},
): Promise<Evidence | Error> {
  const detailsSince = earliest(cleanups.map(({ target }) => target.bornSince));
  const evidence = await observer.observe({ detailsSince, ...known });
  const pace = createPacer();
  for (const cleanup of cleanups) {
    cleanup.judge(evidence);
    await pace();
  }
  return evidence;
}

export function markClosing(cleanups: Cleanup[]): Promise<unknown> {
  return inBatches(cleanups, async ({ target }) => target.markClosing?.());
}

export async function inBatches<T, R>(items: T[], write: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += WRITES_AT_ONCE) {
    results.push(...(await Promise.all(items.slice(start, start + WRITES_AT_ONCE).map(write))));
  }
  return results;
}

/** Repeats a check, less and less often, until the condition ends or the time is up. */
export async function pollWhile(
  condition: () => boolean,
  timeoutMs: number,
  check?: () => Promise<unknown>,
): Promise<void> {
  const end = performance.now() + timeoutMs;
  for (let pause = SHORTEST_PAUSE_MS; condition() && performance.now() < end; pause *= 2) {
    await setTimeout(Math.max(0, Math.min(pause, LONGEST_PAUSE_MS, end - performance.now())));
    await check?.();
  }
}
