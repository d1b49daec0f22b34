import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { readHistory } from "acpx-lifecycle";
import { ENDINGS as UNDER_PARENT, grow } from "../support/parent.ts";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { SHAPES } from "../support/shapes.ts";
import { FULL_MATRIX, LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { treeOf } from "../support/witness.ts";

const ENDINGS = [
  ...UNDER_PARENT,
  { name: "exec is killed", end: ({ childPid }) => process.kill(childPid, "SIGKILL") },
  {
    name: "exec and its wrapper are killed",
    async end({ childPid }) {
      const { pid } = (await treeOf(childPid)).find(({ name }) => name === "acpx-wrapper");
      for (const signal of ["SIGSTOP", "SIGKILL"])
        for (const each of [pid, childPid]) process.kill(each, signal);
    },
  },
];

describe("under exec", { ...LINUX, concurrency: 4 }, () => {
  for (const [index, row] of SHAPES.entries()) {
    for (const ending of FULL_MATRIX ? ENDINGS : [ENDINGS[index % ENDINGS.length]]) {
      test(`${row.name} is gone when ${ending.name}`, async (t) => {
        const scene = createScene(t);
        const { stateDir } = scene;
        const bystander = await scene.bystander();
        const tree = await grow(
          scene,
          row,
          [process.execPath, CLI, "exec", "--state-dir", stateDir, "--"],
          { HOME: scene.folder },
        );

        await ending.end(tree);
        await until("the lease is finished", async () => (await readHistory({ stateDir })).total);
        await scene.cleared();
        const { leases } = await readHistory({ stateDir });
        assert.deepEqual(
          leases.flatMap(({ survivors = [] }) => survivors),
          [],
        );
        await bystander.assertUntouched();
      });
    }
  }
});
