import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { killBoth, killHostAndWrapper } from "../support/host.ts";
import { watchRace } from "../support/race.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, session } from "../support/sessions.ts";
import { adapterFor, fateOf, SHAPES } from "../support/shapes.ts";
import { CHOSEN_BACK_ENDS, FULL_MATRIX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isLocked } from "../support/witness.ts";

const ENDINGS = [
  {
    name: "the session is closed",
    state: "closed",
    end: ({ host, handle }) => host.call("closeSession", { handle }),
  },
  {
    name: "the host is killed",
    state: "lost",
    end: ({ host }) => host.kill(),
  },
  {
    name: "host and wrapper are killed together",
    state: "closed",
    end: ({ host, lease }) => killHostAndWrapper(host, lease),
  },
  {
    name: "the wrapper is stopped, and the host killed",
    state: "closed",
    end: ({ host, lease }) => (process.kill(lease.rootPid, "SIGSTOP"), host.kill()),
  },
  {
    name: "the wrapper is killed",
    state: "closed",
    end: ({ lease }) => process.kill(lease.rootPid, "SIGKILL"),
  },
  {
    name: "the watchdog is killed too, and a new host reaps",
    state: "closed",
    async end({ host, lease, restart }) {
      await killBoth(host, lease);
      await (await restart()).call("reapStartupOrphans");
    },
  },
];

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  describe(`under the controller, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    for (const [index, row] of SHAPES.entries()) {
      const fate = fateOf(row, backEnd);
      for (const ending of FULL_MATRIX ? ENDINGS : [ENDINGS[index % ENDINGS.length]]) {
        test(`${row.name} ${fate} when ${ending.name}`, async (t) => {
          const scene = createScene(t);
          const options = { eofGraceMs: 50, agents: { mock: adapterFor(scene, row) } };
          const host = await scene.host(options, { env });
          const handle = await host.call("ensureSession", session());
          await host.call("say", handle, runPrompt(scene.shape(row.shape, "perl")));
          await scene.grown();
          const bystander = await scene.bystander();
          const [lease] = await host.call("listLeases");
          const checkRace = fate === "races" && (await watchRace(t, scene));

          await ending.end({ host, handle, lease, restart: () => scene.host(options, { env }) });
          const finished = join(scene.stateDir, "leases", "finished", `${lease.leaseId}.json`);
          await until("the lease is finished", () => existsSync(finished));

          if (checkRace) await checkRace();
          else if (fate === "escapes") assert.ok(await isLocked(join(scene.treeFolder, "lock")));
          else assert.deepEqual(await scene.survivors(), []);
          assert.equal(JSON.parse(readFileSync(finished, "utf8")).state, ending.state);
          await bystander.assertUntouched();
        });
      }
    }
  });
}
