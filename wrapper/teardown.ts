import { now } from "../platform/clock.ts";
import type { LiveProcess } from "../platform/types.ts";
import { report } from "./host.ts";
import { warn } from "./output.ts";
import { KILL_LIMIT_MS } from "./protocol.ts";
import type { Tree } from "./tree.ts";

const KILL_INTERVAL_MS = 10;

/** The one way that a tree ends: the signal, the grace period, then SIGKILL until it is empty. */
export async function tearDown(tree: Tree, signal: NodeJS.Signals, graceMs: number): Promise<void> {
  const graceEnd = now() + graceMs;
  const { container } = tree;
  await tree.look();
  if (!tree.isEmpty && !container.onlyKills) {
    report({ type: "stopping" });
    await tree.signal(signal);
  }

  while (!tree.isEmpty && now() < graceEnd) {
    await container.changed(graceEnd - now());
    await tree.look();
  }

  const killEnd = now() + KILL_LIMIT_MS;
  while (!tree.isEmpty && now() < killEnd) {
    await tree.signal("SIGKILL");
    await container.changed(KILL_INTERVAL_MS);
    await tree.look();
  }
  warnOfLeftovers(tree);
}

function warnOfLeftovers({ kept, members, listingError }: Tree): void {
  if (kept.length > 0) warn(`spared ${describe(kept)}`);
  if (members.length > 0) warn(`could not stop ${describe(members)}; stop them as their owner`);
  if (listingError) warn(`${listingError}, so daemons outside the adapter's group may remain`);
}

function describe(processes: LiveProcess[]): string {
  return processes.map(({ name, pid }) => `${JSON.stringify(name)} (${pid})`).join(", ");
}
