import type { Container, LiveProcess, ProcessSystem } from "../platform/types.ts";
import { warn } from "./output.ts";
import { KILL_LIMIT_MS, type WrapperSettings } from "./protocol.ts";
import { Tree } from "./tree.ts";

const KILL_INTERVAL_MS = 10;

/** The one way that a tree ends: the signal, the grace period, then SIGKILL until it is empty. */
export async function tearDown(
  system: ProcessSystem,
  container: Container,
  signal: NodeJS.Signals,
  { graceMs, keep }: WrapperSettings,
): Promise<void> {
  const graceEnd = performance.now() + graceMs;
  const tree = new Tree(system, container, keep);
  await tree.look();
  if (!tree.isEmpty && !container.onlyKills) await tree.signal(signal);

  while (!tree.isEmpty && performance.now() < graceEnd) {
    await container.changed(graceEnd - performance.now());
    await tree.look();
  }

  const killEnd = performance.now() + KILL_LIMIT_MS;
  while (!tree.isEmpty && performance.now() < killEnd) {
    await tree.signal("SIGKILL");
    await container.changed(KILL_INTERVAL_MS);
    await tree.look();
  }
  report(tree);
}

function report({ kept, members, listingError }: Tree): void {
  if (kept.length > 0) warn(`spared ${describe(kept)}`);
  if (members.length > 0) warn(`could not stop ${describe(members)}; stop them as their owner`);
  if (listingError) warn(`${listingError}, so daemons outside the adapter's group may remain`);
}

function describe(processes: LiveProcess[]): string {
  return processes.map(({ name, pid }) => `${JSON.stringify(name)} (${pid})`).join(", ");
}
