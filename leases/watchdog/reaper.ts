/** What a watchdog becomes once its controller is gone: a reap of that controller's leases. */
import { loadPlatform } from "../../platform/index.ts";
import type { ProcessSystem } from "../../platform/types.ts";
import { clear } from "../cleanup/reap.ts";
import { pollWhile, sweep } from "../cleanup/sweep.ts";
import { OwnTarget } from "../cleanup/targets.ts";
import { findUnitStop } from "../limits/unit-stop.ts";
import { observeState } from "../proof/observer.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import { openStateDir } from "../store/state-dir.ts";
import { ORDERS_VARIABLE, type Orders } from "./orders.ts";

/** For a wrapper on a busy machine. A hung one's tree still ends within two seconds of its grace. */
const WRAPPER_MARGIN_MS = 1500;

async function reapController({ stateDir, controllerId, periods }: Orders): Promise<void> {
  const state = openStateDir(stateDir);
  const leases = (await state.leases.unfinished()).filter((l) => l.controllerId === controllerId);
  const system = await loadPlatform();
  const observer = observeState(system, state, leases[0]?.gatewayInstanceId ?? "");
  const { eofGraceMs, graceMs } = periods;
  const scope = { state, observer, settings: { graceMs } };
  const eofGraceEnd = performance.now() + eofGraceMs;
  // A host that does not handle SIGTERM dies of it, and records nothing.
  const unitStop = findUnitStop({ isHostAlive: false });

  await Promise.all(
    leases.map(async (lease) => {
      await leaveToWrapper(system, lease, eofGraceMs + graceMs + WRAPPER_MARGIN_MS);
      const intent = await unitStop;
      if (intent && !state.notes.has(lease.leaseId, "stop")) {
        state.notes.write(lease.leaseId, "stop", intent);
      }
      const target = new OwnTarget(state, lease);
      // A wrapper that is still there has signalled its tree and hung, or has not yet been asked.
      const stop = target.sinceSigtermMs() === undefined ? undefined : sweep;
      await clear(scope, [target], { stop, eofGraceMs: eofGraceEnd - performance.now() });
    }),
  );
}

/** A wrapper that can run has seen the host die too. */
async function leaveToWrapper(
  system: ProcessSystem,
  { rootPid, rootBirth }: AcpxProcessLease,
  timeoutMs: number,
): Promise<void> {
  const isAtWork = async (): Promise<boolean> => {
    const root = await system.find(rootPid).catch(() => undefined);
    return root !== undefined && root.birth === rootBirth && !root.stopped && !root.exiting;
  };
  if (rootBirth === undefined || !(await isAtWork())) return;
  let goesOn = true;
  await pollWhile(
    () => goesOn,
    timeoutMs,
    async () => (goesOn = await isAtWork()),
  );
}

void reapController(JSON.parse(process.env[ORDERS_VARIABLE] ?? "") as Orders);
