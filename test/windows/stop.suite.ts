import assert from "node:assert/strict";
import { test } from "node:test";
import { openGateway, optionsFor, startHost } from "./gateway.ts";
import { assertAllDie, assertAllLive, openScene } from "./scene.ts";

async function stop(scene, ...args) {
  const flags = ["--json", "--state-dir", optionsFor(scene).stateDir];
  const command = [process.execPath, "dist/cli/main.js", "stop", ...args, ...flags];
  const { output, exited } = scene.start(command, { stdio: ["ignore", "pipe", "pipe"] });
  assert.equal(await exited, 0, output.stdout + output.stderr);
  return JSON.parse(output.stdout).trees.map(({ outcome }) => outcome);
}

test("stop frees a live host's stuck turn, and the conversation goes on", async (t) => {
  const scene = await openScene(t);
  const { open, ask, causes } = await openGateway(scene);
  const [handle, tree] = [await open("stuck"), await scene.meetTree()];
  const [, neighbours] = [await open("stuck too"), await scene.meetTree()];
  await stop(scene, "stuck", "--dry-run");
  await assertAllLive(tree);

  const { status, error } = await ask(handle, "hang", async () => {
    assert.deepEqual(await stop(scene, "stuck", "--reason", "it hangs"), ["stopped"]);
  });
  assert.equal(status, "failed");
  assert.match(error, /stopped by .*it hangs/);
  await assertAllDie(tree);
  await assertAllLive(neighbours);
  assert.deepEqual(await causes(), ["stopped", undefined]);
  assert.equal((await ask(handle, "back")).reply, "echo: back");
});

test("stop ends a dead host's tree by the start of its lease id", async (t) => {
  const scene = await openScene(t);
  const bystander = await scene.startBystander();
  const { child, host, lease } = await startHost(scene, { graceMs: 3_600_000 });
  const tree = await scene.meetTree();
  child.kill();
  await assertAllDie([host]);
  await assertAllLive(tree);

  assert.deepEqual(await stop(scene, lease.leaseId.slice(0, 8)), ["stopped"]);
  await assertAllDie(tree);
  await assertAllLive([bystander]);
  assert.deepEqual(await (await openGateway(scene)).causes(), ["stopped"]);
});
