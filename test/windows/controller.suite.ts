import assert from "node:assert/strict";
import { test } from "node:test";
import { openGateway, startHost } from "./gateway.ts";
import { assertAllDie, assertAllLive, eventually, openScene } from "./scene.ts";

test("a session takes a turn, survives a cancel, and is gone after close", async (t) => {
  const scene = await openScene(t);
  const bystander = await scene.startBystander();
  // Another spelling of the name is the same variable here.
  const agentProcessEnv = { ...scene.env, Openclaw_Acpx_Lease_Id: "stale" };
  const { controller, open, ask, signals, states } = await openGateway(scene, { agentProcessEnv });
  assert.equal(controller.containment.backEnd, "windows");
  assert.equal(controller.containment.whyNoBinary, undefined);

  const handle = await open();
  const tree = await scene.meetTree();
  const [adapter, helper] = tree;
  const [lease] = await controller.listLeases();
  assert.match(lease.wrapperPath, /acpx-wrapper\.exe$/);
  assert.deepEqual(
    [adapter.parentPid, adapter.pid, adapter.leaseId],
    [lease.rootPid, lease.adapterPid, lease.leaseId],
  );
  const { processes } = await controller.verifyOwnedTree(lease);
  assert.equal(processes.find(({ pid }) => pid === helper.parentPid).name.toLowerCase(), "cmd.exe");
  for (const { pid } of tree) assert.ok(processes.some((member) => member.pid === pid));
  assert.ok(!processes.some(({ pid }) => pid === bystander.pid));

  assert.deepEqual(await ask(handle, "hello"), { reply: "echo: hello", status: "completed" });
  const cancelled = await ask(handle, "hang", () => controller.cancelTurn(handle));
  assert.equal(cancelled.status, "cancelled");
  assert.equal((await ask(handle, "again")).reply, "echo: again");
  await assertAllLive(tree);
  assert.deepEqual([signals(), await states()], [[], ["open"]]);

  await controller.closeSession({ handle });
  await assertAllDie(tree);
  await assertAllLive([bystander]);
  assert.deepEqual(await states(), ["closed"]);
});

test("close lets an adapter save after its stdin ends", async (t) => {
  const scene = await openScene(t, "saves");
  const { controller, open } = await openGateway(scene, { eofGraceMs: 5000 });
  const handle = await open();
  const tree = await scene.meetTree();
  await controller.closeSession({ handle });
  await assertAllDie(tree);
  assert.ok(tree[0].saved);
});

test("host killed: the tree dies, and the next host finds the lease lost", async (t) => {
  const scene = await openScene(t);
  const bystander = await scene.startBystander();
  const { child } = await startHost(scene);
  const tree = await scene.meetTree();
  const { controller, open, ask, states } = await openGateway(scene);
  assert.equal((await controller.reapStartupOrphans()).trees[0].outcome, "hosted");
  await assertAllLive(tree);

  child.kill();
  await assertAllDie(tree);
  const dryRun = () => controller.reapStartupOrphans({ dryRun: true });
  await eventually("the wrapper is gone", async () => (await dryRun()).trees[0].outcome === "gone");
  await controller.reapStartupOrphans();
  assert.deepEqual(await states(), ["lost"]);
  assert.equal((await ask(await open(), "back")).reply, "echo: back");
  await assertAllLive([bystander]);
});

test("host killed: the adapter has the grace period to save, and a reap cuts it short", async (t) => {
  const scene = await openScene(t, "saves");
  const { child } = await startHost(scene, { graceMs: 3_600_000 });
  const [adapter, ...helpers] = await scene.meetTree();

  child.kill();
  await assertAllDie([adapter]);
  assert.ok(adapter.saved);
  await assertAllLive(helpers);

  const { controller, states } = await openGateway(scene);
  await controller.reapStartupOrphans();
  await assertAllDie(helpers);
  assert.deepEqual(await states(), ["closed"]);
});

test("wrapper killed: the Job ends the tree, and the session resumes", async (t) => {
  const scene = await openScene(t);
  const bystander = await scene.startBystander();
  const { controller, open, ask, states } = await openGateway(scene);
  const handle = await open();
  const tree = await scene.meetTree();

  process.kill((await controller.listLeases())[0].rootPid);
  await assertAllDie(tree);
  await eventually("the lease is finished", async () => /closed|lost/.test((await states())[0]));
  assert.equal((await ask(handle, "back")).reply, "echo: back");
  await assertAllLive([bystander]);
});

test("host and wrapper killed: nothing is left for a reap", async (t) => {
  const scene = await openScene(t);
  const { child, lease } = await startHost(scene, { graceMs: 3_600_000 });
  const tree = await scene.meetTree();
  child.kill();
  process.kill(lease.rootPid);
  await assertAllDie(tree);

  const { controller, signals, states } = await openGateway(scene);
  const { trees } = await controller.reapStartupOrphans();
  assert.deepEqual([trees[0].outcome, signals(), await states()], ["gone", [], ["lost"]]);
});
