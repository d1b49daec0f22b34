/** What it takes to try the guarantees out on this machine. */
import type { LifecycleOptions } from "../controller/stored.ts";
import {
  Cleanup,
  findEnforcement,
  LeaseTarget,
  look,
  openStateDir,
  type AcpxProcessLease,
  type Enforcement,
} from "../leases/internal.ts";
import { loadPlatform } from "../platform/index.ts";
import type { Gap } from "../platform/types.ts";
import { openFromOutside } from "./state.ts";

/** Kills a lease's verified root and nothing else, as the OOM killer would. */
export async function killRoot(options: LifecycleOptions, lease: AcpxProcessLease): Promise<void> {
  const { state, observer } = await openFromOutside(options);
  const cleanup = new Cleanup(new LeaseTarget(state, lease), observer.system, state.emit);
  await look(observer, [cleanup]);
  if (cleanup.root) await cleanup.signal("SIGKILL", "a self-test", [cleanup.root]);
}

/** This process's: its wrappers and its watchdog. */
export async function findChildren(): Promise<number[]> {
  const table = await (await loadPlatform()).list();
  return table.all.filter(({ parentPid }) => parentPid === process.pid).map(({ pid }) => pid);
}

/** What weakens containment for this process, and for the last host of a state directory, if given. */
export async function findGaps(stateDir?: string): Promise<Gap[]> {
  const leases = stateDir === undefined ? [] : await openStateDir(stateDir).leases.all();
  return (await loadPlatform()).gaps?.(leases.at(-1)?.host?.pid) ?? [];
}

/** For a state directory's last host while that runs, and otherwise for one that is started from here. */
export async function findLimits(stateDir: string): Promise<Enforcement & { hostPid?: number }> {
  const platform = await loadPlatform();
  const host = (await openStateDir(stateDir).leases.all()).at(-1)?.host;
  const isRunning = host && (await platform.find(host.pid))?.birth === host.birth;
  const hostPid = isRunning ? host.pid : undefined;
  return { ...(await findEnforcement(platform, hostPid)).limits, hostPid };
}

export async function findRunning(pids: number[]): Promise<number[]> {
  const table = await (await loadPlatform()).list();
  return pids.filter((pid) => table.at(pid));
}
