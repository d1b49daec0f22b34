/** What a watchdog becomes once its controller is gone: a reap of that controller's leases. */
import { loadPlatform } from "../../platform/index.ts";
import type { ProcessSystem } from "../../platform/types.ts";
import { Poller } from "../cleanup/poller.ts";
import { clear } from "../cleanup/reap.ts";
import { OwnTarget } from "../cleanup/targets.ts";
import { findUnitStop } from "../limits/unit-stop.ts";
import { observeState } from "../proof/observer.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import { openStateDir } from "../store/state-dir.ts";
import { ORDERS_VARIABLE, type Orders } from "./orders.ts";

/** For a wrapper on a busy machine. */
const WRAPPER_MARGIN_MS = 1500;

async function reapController({ stateDir, controllerId, periods: usual }: Orders): Promise<void> {
  const start = performance.now();
  const state = openStateDir(stateDir);
  const leases = (await state.leases.unfinished()).filter((l) => l.controllerId === controllerId);
  const observer = observeState(await loadPlatform(), state, leases[0]?.gatewayInstanceId ?? "");
  // A host that does not handle SIGTERM dies of it, and records nothing.
  const unitStop = findUnitStop({ isHostAlive: false });

  await Promise.all(
    leases.map(async (lease) => {
      const periods = { ...usual, ...lease.periods };
      const eofGraceEnd = start + periods.eofGraceMs;
      await waitForWrapper(observer.system, lease, eofGraceEnd + periods.graceMs);
      const intent = await unitStop;
      if (intent && !state.notes.has(lease.leaseId, "stop")) {
        state.notes.write(lease.leaseId, "stop", intent);
      }
      const eofGraceMs = eofGraceEnd - performance.now();
      const scope = { state, observer, settings: periods };
      await clear(scope, [new OwnTarget(state, lease)], { eofGraceMs });
    }),
  );
}

/** A wrapper that can run has seen the host die too, and ends its tree with no help. */
async function waitForWrapper(
  system: ProcessSystem,
  { rootPid, rootBirth }: AcpxProcessLease,
  graceEnd: number,
): Promise<void> {
  let isAtWork = rootBirth !== undefined;
  const poller = new Poller();
  await poller.pollWhile(
    () => isAtWork,
    () => graceEnd + WRAPPER_MARGIN_MS - poller.now,
    async () => {
      const root = await system.find(rootPid).catch(() => undefined);
      isAtWork = !!root && root.birth === rootBirth && !root.stopped && !root.exiting;
    },
  );
}

void reapController(JSON.parse(process.env[ORDERS_VARIABLE] ?? "") as Orders);
