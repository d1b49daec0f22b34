import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ENDINGS, grow } from "../support/parent.ts";
import { WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { SHAPES, shapesFor } from "../support/shapes.ts";
import { BACK_ENDS, FULL_MATRIX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isLocked, isRunning } from "../support/witness.ts";

for (const { backEnd, env } of BACK_ENDS) {
  describe(`under the wrapper, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    for (const [index, row] of shapesFor(backEnd).entries()) {
      const escapes = backEnd === "portable" && row.escapesPortable === true;
      for (const ending of FULL_MATRIX ? ENDINGS : [ENDINGS[index % ENDINGS.length]]) {
        test(`${row.name} ${escapes ? "escapes" : "is gone"} when ${ending.name}`, async (t) => {
          const scene = createScene(t);
          const bystander = await scene.bystander();
          const tree = await grow(scene, row, [WRAPPER, "--grace-ms", "200", "--"], env);

          ending.end(tree);
          await until("the wrapper has exited", async () => !(await isRunning(tree.childPid)));

          assert.equal(await isLocked(join(scene.treeFolder, "lock")), escapes);
          if (!escapes) await scene.cleared();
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
