import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { leaseOf } from "../darwin/rosters.ts";
import { ENDINGS, grow } from "../support/parent.ts";
import { WRAPPER } from "../support/paths.ts";
import { watchRace } from "../support/race.ts";
import { createScene } from "../support/scene.ts";
import { fateOf, SHAPES } from "../support/shapes.ts";
import { BACK_ENDS, FULL_MATRIX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isLocked, isRunning } from "../support/witness.ts";

for (const { backEnd, env } of BACK_ENDS) {
  describe(`under the wrapper, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    for (const [index, row] of SHAPES.entries()) {
      const fate = fateOf(row, backEnd);
      for (const ending of FULL_MATRIX ? ENDINGS : [ENDINGS[index % ENDINGS.length]]) {
        test(`${row.name} ${fate} when ${ending.name}`, async (t) => {
          const scene = createScene(t);
          const bystander = await scene.bystander();
          const lease = fate === "races" ? leaseOf(scene) : {};
          const tree = await grow(scene, row, [WRAPPER, "--grace-ms", "200", "--"], {
            ...env,
            ...lease,
          });
          const checkRace = fate === "races" && (await watchRace(t, scene));

          ending.end(tree);
          await until("the wrapper has exited", async () => !(await isRunning(tree.childPid)));

          if (checkRace) await checkRace();
          else assert.equal(await isLocked(join(scene.treeFolder, "lock")), fate === "escapes");
          if (fate === "is gone") await scene.cleared();
          await bystander.assertUntouched();
        });
      }
    }
  });
}

describe("without the wrapper", { ...UNIX, concurrency: 2 }, () => {
  for (const row of SHAPES) {
    // The harshest ending that the shape can outlive.
    const ending = ENDINGS.find(({ hitsGroup, hitsChild }) =>
      row.leavesGroup ? hitsGroup : hitsChild,
    );
    test(`${row.name} leaks when ${ending.name}`, async (t) => {
      const scene = createScene(t);
      const tree = await grow(scene, row, [], {});

      ending.end(tree);
      const tookEffect = async () =>
        scene.agentLog().includes("SIGTERM") || !(await isRunning(tree.parent.pid));
      await until("the ending has taken effect", tookEffect);

      assert.ok(await isLocked(join(scene.treeFolder, "lock")));
    });
  }
});
