import { readHistory, reapState } from "acpx-lifecycle";
import { killBoth, killHostAndWrapper, superviseElsewhere } from "./host.ts";
import { until } from "./wait.ts";

/** Each way for a tree to end, by who then sends its signals. */
export const ENDINGS = {
  "the wrapper, when the host dies": ({ host }) => host.kill(),
  "the host, when the wrapper dies": ({ lease }) => process.kill(lease.rootPid, "SIGKILL"),
  "the watchdog": ({ host, lease }) => killHostAndWrapper(host, lease),
  async "a reap"({ host, lease, scene }) {
    await killBoth(host, lease);
    await reapState({ stateDir: scene.stateDir });
  },
};

export async function endBy(scene, end, script, options, env) {
  const command = ["bash", "-c", script, scene.treeFolder];
  const { host, lease } = await superviseElsewhere(scene, { command, ...options }, env);
  await scene.grown();
  await end({ host, lease, scene });
  const history = () => readHistory({ stateDir: scene.stateDir });
  await until("the lease is finished", async () => (await history()).total);
  return { lease: (await history()).leases[0], host };
}
