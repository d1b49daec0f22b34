import { now } from "../platform/clock.ts";
import { nameOf } from "../platform/table.ts";
import type { LiveProcess } from "../platform/types.ts";
import type { Endings } from "./endings.ts";
import { leaveOutputToSink } from "./held-output.ts";
import { readOrders, report, request } from "./host.ts";
import { warn } from "./output.ts";
import { KILL_LIMIT_MS, type WrapperSettings } from "./protocol.ts";
import type { Tree } from "./tree.ts";

/** With no `eofGraceMs`, what still writes to the command's output has this long, as `tee` needs. */
const OUTPUT_GRACE_MS = 750;
/** The OS does not tell when a member becomes one that is kept, or closes its output. */
const POLL_MS = 25;
/** Nor when the host has shortened the grace period. */
const ORDER_POLL_MS = 100;
const KILL_INTERVAL_MS = 10;

type Periods = Pick<WrapperSettings, "eofGraceMs" | "graceMs">;
type Haste = Pick<Endings, "signal" | "hurried">;

/** The one way that a tree ends. Each step is over the moment that the tree is empty. */
export async function tearDown(tree: Tree, haste: Haste, periods: Periods): Promise<void> {
  const start = now();
  await tree.look();
  if (!tree.isEmpty) await letItEnd(tree, haste, start, periods);
  if (!tree.isEmpty) await askToEnd(tree, haste.signal ?? "SIGTERM", periods);
  await kill(tree);
  if (tree.kept.length > 0) spare(tree);
  warnOfLeftovers(tree);
}

async function letItEnd(tree: Tree, haste: Haste, start: number, periods: Periods): Promise<void> {
  const { container } = tree;
  function timeLeft(): number {
    const eofGraceMs = readOrders().eofGraceMs ?? request?.eofGraceMs ?? periods.eofGraceMs;
    return start + (eofGraceMs ?? (tree.writesOutput ? OUTPUT_GRACE_MS : 0)) - now();
  }
  while (!tree.isEmpty && !haste.signal && timeLeft() > 0) {
    const wakeUps = tree.adapterHasExited
      ? [container.changed(Math.min(timeLeft(), POLL_MS))]
      : [container.changed(timeLeft()), container.exited];
    await Promise.race([...wakeUps, haste.hurried]);
    await tree.look();
  }
}

async function askToEnd(tree: Tree, signal: NodeJS.Signals, periods: Periods): Promise<void> {
  if (!tree.container.onlyKills) {
    report({ type: "stopping" });
    await tree.signal(signal);
  }
  const start = now();
  const timeLeft = (): number => start + (readOrders().graceMs ?? periods.graceMs) - now();
  while (!tree.isEmpty && timeLeft() > 0) {
    await tree.container.changed(request ? Math.min(timeLeft(), ORDER_POLL_MS) : timeLeft());
    await tree.look();
  }
}

async function kill(tree: Tree): Promise<void> {
  const killEnd = now() + KILL_LIMIT_MS;
  while (!tree.isEmpty && now() < killEnd) {
    await tree.signal("SIGKILL");
    await tree.container.changed(KILL_INTERVAL_MS);
    await tree.look();
  }
}

function spare({ system, kept }: Tree): void {
  if (request?.oomScoreAdj) system.resetOomScore?.(kept, request.oomScoreAdj);
  leaveOutputToSink();
  warn(`spared ${describe(kept)}`);
}

function warnOfLeftovers({ members, listingError }: Tree): void {
  if (members.length > 0) warn(`could not stop ${describe(members)}; stop them as their owner`);
  if (listingError) warn(`${listingError}, so daemons outside the adapter's group may remain`);
}

function describe(processes: LiveProcess[]): string {
  return processes.map((each) => `${JSON.stringify(nameOf(each))} (${each.pid})`).join(", ");
}
