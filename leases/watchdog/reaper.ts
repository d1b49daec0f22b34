/** What a watchdog becomes once its controller is gone: a reap of that controller's leases. */
import { loadPlatform } from "../../platform/index.ts";
import type { ProcessSystem } from "../../platform/types.ts";
import { clear } from "../cleanup/reap.ts";
import { pollWhile, TEARDOWN_MARGIN_MS } from "../cleanup/sweep.ts";
import { OwnTarget } from "../cleanup/targets.ts";
import { observeState } from "../proof/observer.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import { openStateDir } from "../store/state-dir.ts";
import { ORDERS_VARIABLE, type Orders } from "./orders.ts";

async function reapController({ stateDir, controllerId, graceMs }: Orders): Promise<void> {
  const state = openStateDir(stateDir);
  const leases = (await state.leases.unfinished()).filter((l) => l.controllerId === controllerId);
  const system = await loadPlatform();
  const observer = observeState(system, state, leases[0]?.gatewayInstanceId ?? "");
  const scope = { state, observer, settings: { graceMs } };

  await Promise.all(
    leases.map(async (lease) => {
      const isHung = await leaveToWrapper(system, lease, graceMs + TEARDOWN_MARGIN_MS);
      await clear(scope, [new OwnTarget(state, lease)], { skipWrappers: isHung });
    }),
  );
}

/** A wrapper that can run has seen the host die too, and is at work. True if it never finishes. */
async function leaveToWrapper(
  system: ProcessSystem,
  { rootPid, rootBirth }: AcpxProcessLease,
  timeoutMs: number,
): Promise<boolean> {
  let isAtWork = rootBirth !== undefined;
  await pollWhile(
    () => isAtWork,
    timeoutMs,
    async () => {
      const root = await system.find(rootPid).catch(() => undefined);
      isAtWork = root !== undefined && root.birth === rootBirth && !root.stopped;
    },
  );
  return isAtWork;
}

void reapController(JSON.parse(process.env[ORDERS_VARIABLE] ?? "") as Orders);
