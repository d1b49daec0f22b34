/** What it takes to try the guarantees out on this machine. */
import { loadPlatform } from "../platform/index.ts";
import { LeaseClaim } from "./cleanup/lease-claim.ts";
import { Pursuit } from "./cleanup/pursuit.ts";
import { look } from "./cleanup/sweep.ts";
import { openContext } from "./operator.ts";
import type { LifecycleOptions } from "./options.ts";
import type { AcpxProcessLease } from "./state/lease.ts";

/** Kills a lease's verified root and nothing else, as the OOM killer would. */
export async function killRoot(options: LifecycleOptions, lease: AcpxProcessLease): Promise<void> {
  const context = await openContext(options);
  const pursuit = new Pursuit(context, new LeaseClaim(context, lease));
  await look(context, [pursuit]);
  await pursuit.signal("SIGKILL", "a drill", ({ pid }) => pid === lease.rootPid);
}

export async function findRunning(pids: number[]): Promise<number[]> {
  const table = await (await loadPlatform()).list();
  return pids.filter((pid) => table.at(pid));
}
