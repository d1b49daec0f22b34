/** What a watchdog becomes once its controller is gone: a reap of that controller's leases. */
import { loadPlatform } from "../../platform/index.ts";
import type { ProcessSystem } from "../../platform/types.ts";
import type { Cleanup } from "../cleanup/cleanup.ts";
import { clear } from "../cleanup/reap.ts";
import { pollWhile, sweep } from "../cleanup/sweep.ts";
import { OwnTarget } from "../cleanup/targets.ts";
import { observeState } from "../proof/observer.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import { openStateDir } from "../store/state-dir.ts";
import { ORDERS_VARIABLE, type Orders } from "./orders.ts";

/** For a wrapper on a busy machine. A hung one's tree still ends within two seconds of its grace. */
const WRAPPER_MARGIN_MS = 1500;

async function reapController({ stateDir, controllerId, graceMs }: Orders): Promise<void> {
  const state = openStateDir(stateDir);
  const leases = (await state.leases.unfinished()).filter((l) => l.controllerId === controllerId);
  const system = await loadPlatform();
  const observer = observeState(system, state, leases[0]?.gatewayInstanceId ?? "");
  const scope = { state, observer, settings: { graceMs } };

  await Promise.all(
    leases.map(async (lease) => {
      const graceEnd = performance.now() + graceMs;
      const wasAtWork = await leaveToWrapper(system, lease, graceMs + WRAPPER_MARGIN_MS);
      // Such a wrapper has sent the one SIGTERM, though it may have been killed since.
      const finishOff = (_: unknown, cleanups: Cleanup[]): Promise<void> =>
        sweep(observer, cleanups, graceEnd - performance.now(), true);
      await clear(scope, [new OwnTarget(state, lease)], wasAtWork ? { stop: finishOff } : {});
    }),
  );
}

/** A wrapper that can run has seen the host die too. Waits for it, and says if there was one. */
async function leaveToWrapper(
  system: ProcessSystem,
  { rootPid, rootBirth }: AcpxProcessLease,
  timeoutMs: number,
): Promise<boolean> {
  const isAtWork = async (): Promise<boolean> => {
    const root = await system.find(rootPid).catch(() => undefined);
    return root !== undefined && root.birth === rootBirth && !root.stopped && !root.exiting;
  };
  if (rootBirth === undefined || !(await isAtWork())) return false;
  let goesOn = true;
  await pollWhile(
    () => goesOn,
    timeoutMs,
    async () => (goesOn = await isAtWork()),
  );
  return true;
}

void reapController(JSON.parse(process.env[ORDERS_VARIABLE] ?? "") as Orders);
