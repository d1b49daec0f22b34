import assert from "node:assert/strict";
import { test } from "node:test";
import { openGateway } from "./gateway.ts";
import { assertAllDie, assertAllLive, eventually, openScene } from "./scene.ts";

async function assertResumes(scene, { ask }, handle) {
  assert.equal((await ask(handle, "back")).reply, "echo: back");
  const adapter = await scene.meet("adapter");
  await eventually("the conversation is loaded", () => adapter.resumed);
}

test("an idle tree is released, and the next turn resumes its conversation", async (t) => {
  const scene = await openScene(t);
  const gateway = await openGateway(scene, { idleTimeoutMs: 3000 });
  const handle = await gateway.open();
  let tree;
  await gateway.ask(handle, "hang", async () => {
    tree = await scene.meetTree();
    await gateway.controller.cancelTurn(handle);
  });

  await assertAllDie(tree);
  await eventually("it is on record", async () => (await gateway.causes())[0]);
  assert.deepEqual(await gateway.causes(), ["idle"]);
  await assertResumes(scene, gateway, handle);
});

test("a launch beyond the cap releases the least recently used tree", async (t) => {
  const scene = await openScene(t, "alone");
  const gateway = await openGateway(scene, { maxLiveSessions: 2 });
  const [first, kept] = [await gateway.open("first"), await scene.meet("adapter")];
  const [second, evicted] = [await gateway.open("second"), await scene.meet("adapter")];
  await gateway.ask(first, "hello");

  await gateway.open("third");
  await assertAllDie([evicted]);
  await assertAllLive([kept, await scene.meet("adapter")]);
  assert.deepEqual(await gateway.causes(), [undefined, "evicted", undefined]);
  await assertResumes(scene, gateway, second);
});

test("a tree over its memory cap is stopped, and its turn says why", async (t) => {
  const scene = await openScene(t, "alone");
  const gateway = await openGateway(scene, { maxMemoryBytes: 300_000_000 });
  const [, modest] = [await gateway.open("modest"), await scene.meet("adapter")];
  const [handle, hog] = [await gateway.open("hog"), await scene.meet("adapter")];

  const { status, error } = await gateway.ask(handle, "hog");
  assert.equal(status, "failed");
  // Wine accepts a Job's limits and enforces none, so there it is sampling that stops the tree.
  assert.match(error, /maxMemoryBytes is 300000000/);
  await assertAllDie([hog]);
  await assertAllLive([modest]);
  assert.deepEqual(await gateway.causes(), [undefined, "memory"]);
  await assertResumes(scene, gateway, handle);
});

test("a Job takes both limits, and still ends its tree with its wrapper", async (t) => {
  const scene = await openScene(t);
  const gateway = await openGateway(scene, { maxMemoryBytes: 2 ** 31, maxProcesses: 32 });
  assert.deepEqual(gateway.controller.containment.limits, { enforcedBy: "job" });
  await gateway.open();
  const tree = await scene.meetTree();
  process.kill((await gateway.controller.listLeases())[0].rootPid);
  await assertAllDie(tree);
});

test("oomScoreAdj gets a warning, but only if it is given", async (t) => {
  const scene = await openScene(t);
  const problemsWith = async (options) =>
    (await openGateway(scene, options)).events.filter(({ type }) => type === "problem");
  assert.deepEqual(await problemsWith({ maxMemoryBytes: 2 ** 30 }), []);
  const [{ reason }] = await problemsWith({ oomScoreAdj: 500 });
  assert.match(reason, /oomScoreAdj has no effect with the windows back end/);
});
