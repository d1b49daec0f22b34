import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { fixture, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt } from "../support/sessions.ts";
import { adapterFor, SHAPES } from "../support/shapes.ts";
import { BACK_ENDS, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isLocked, isRunning } from "../support/witness.ts";

const ENDINGS = [
  { name: "the parent is killed", end: ({ parent }) => parent.kill("SIGKILL") },
  {
    name: "the parent's group is killed",
    end: ({ parent }) => process.kill(-parent.pid, "SIGKILL"),
    hitsGroup: true,
  },
  { name: "its child gets TERM", end: ({ childPid }) => process.kill(childPid, "SIGTERM") },
  { name: "the adapter exits", end: ({ prompt }) => prompt("crash") },
];

async function grow(scene, row, front, env) {
  const pidFile = join(scene.folder, "child.pid");
  const command = [fixture("parent.mjs"), pidFile, ...front, ...adapterFor(scene, row)];
  const parent = spawn(process.execPath, command, {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { ...process.env, ...env },
  });
  const prompt = (text) => {
    const request = { id: 1, method: "session/prompt", params: { prompt: [{ text }] } };
    parent.stdin.write(`${JSON.stringify(request)}\n`);
  };
  prompt(runPrompt(scene.shape(row.shape)));
  await scene.grown();
  return { parent, prompt, childPid: Number(readFileSync(pidFile, "utf8")) };
}

for (const { backEnd, env } of BACK_ENDS) {
  describe(`under the wrapper, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    for (const row of SHAPES) {
      const escapes = backEnd === "portable" && row.escapesPortable === true;
      for (const ending of ENDINGS) {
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
    for (const ending of ENDINGS.filter(({ hitsGroup }) => !hitsGroup || row.leavesGroup)) {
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
  }
});
