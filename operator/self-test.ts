/** What it takes to try the guarantees out on this machine. */
import { readSettings, withHostSettings, type LifecycleOptions } from "../controller/stored.ts";
import {
  Cleanup,
  findEnforcement,
  LeaseTarget,
  look,
  openStateDir,
  tryCgroup,
  type AcpxProcessLease,
  type Enforcement,
} from "../leases/internal.ts";
import { errorMessage } from "../platform/errors.ts";
import { loadPlatform } from "../platform/index.ts";
import { sendSignal } from "../platform/signal.ts";
import type { Gap } from "../platform/types.ts";
import { openFromOutside } from "./outside.ts";

/** Kills a lease's verified root and nothing else, as the OOM killer would. */
export async function killRoot(options: LifecycleOptions, lease: AcpxProcessLease): Promise<void> {
  const { state, observer } = await openFromOutside(options);
  const cleanup = new Cleanup(new LeaseTarget(state, lease), observer.system, state.emit);
  const evidence = await look(observer, [cleanup]);
  if (!cleanup.root || evidence instanceof Error) return;
  await sendSignal(observer.system, { process: cleanup.root, seenIn: evidence.table }, "SIGKILL");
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

export type FoundLimits = Enforcement & {
  hostPid?: number;
  /** A scope is tried. A delegated cgroup is not, since only its host may divide it. */
  trial?: "passed" | "failed";
};

/** For a state directory's last host while that runs, and otherwise for one that is started from here. */
export async function findLimits(stateDir: string): Promise<FoundLimits> {
  const platform = await loadPlatform();
  const host = (await openStateDir(stateDir).leases.all()).at(-1)?.host;
  const isRunning = host && (await platform.find(host.pid))?.birth === host.birth;
  const hostPid = isRunning ? host.pid : undefined;
  const settings = readSettings(withHostSettings({ stateDir }));
  const { limits, place } = await findEnforcement(platform, settings, hostPid);
  if (place?.kind !== "scope") return { ...limits, hostPid };
  try {
    await tryCgroup(place);
    return { ...limits, hostPid, trial: "passed" };
  } catch (error) {
    const reason = `a trial scope could not be made (${errorMessage(error)})`;
    const remedy = settings.divideCgroup
      ? "Run the host as a systemd service with Delegate=yes, which needs no scope."
      : 'Check that "systemd-run --user --scope true" works as the host\'s user.';
    return { enforcedBy: "sampling", reason, remedy, hostPid, trial: "failed" };
  }
}

export async function findRunning(pids: number[]): Promise<number[]> {
  const table = await (await loadPlatform()).list();
  return pids.filter((pid) => table.at(pid));
}
