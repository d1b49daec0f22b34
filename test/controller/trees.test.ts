import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { killBoth } from "../support/host.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, session, statesOf } from "../support/sessions.ts";
import { adapterFor, shapesFor } from "../support/shapes.ts";
import { BACK_ENDS, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isLocked, isRunning } from "../support/witness.ts";

/** Each resolves, once the tree should be gone, to a host that is alive. */
const ENDINGS = [
  {
    name: "the session is closed",
    state: "closed",
    async end({ host, handle }) {
      await host.call("closeSession", { handle });
      return host;
    },
  },
  {
    name: "the host is killed",
    state: "lost",
    async end({ host, lease, restart }) {
      await host.kill();
      await until("the wrapper has exited", async () => !(await isRunning(lease.rootPid)));
      return restart();
    },
  },
  {
    name: "the wrapper is killed",
    state: "closed",
    async end({ host, lease }) {
      process.kill(lease.rootPid, "SIGKILL");
      await until("the lease is finished", async () => (await host.call("listLeases"))[0].endedAt);
      return host;
    },
  },
  {
    name: "both are killed, and a new host reaps",
    state: "closed",
    async end({ host, lease, restart }) {
      await killBoth(host, lease);
      return restart();
    },
  },
];

for (const { backEnd, env } of BACK_ENDS) {
  describe(`under the controller, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    for (const row of shapesFor(backEnd)) {
      const escapes = backEnd === "portable" && row.escapesPortable === true;
      for (const ending of ENDINGS) {
        test(`${row.name} ${escapes ? "escapes" : "is gone"} when ${ending.name}`, async (t) => {
          const scene = createScene(t);
          const options = { eofGraceMs: 50, agents: { mock: adapterFor(scene, row) } };
          const host = await scene.host(options, { env });
          const handle = await host.call("ensureSession", session());
          await host.call("say", handle, runPrompt(scene.shape(row.shape)));
          await scene.grown();
          const bystander = await scene.bystander();
          const [lease] = await host.call("listLeases");

          async function restart() {
            const successor = await scene.host(options, { env });
            await successor.call("reapStartupOrphans");
            return successor;
          }
          const survivingHost = await ending.end({ host, handle, lease, restart });

          if (escapes) assert.ok(await isLocked(join(scene.treeFolder, "lock")));
          else assert.deepEqual(await scene.survivors(), []);
          assert.deepEqual(statesOf(await survivingHost.call("listLeases")), [ending.state]);
          await bystander.assertUntouched();
        });
      }
    }
  });
}
