import assert from "node:assert/strict";
import { globSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { createSupervisor } from "acpx-lifecycle/leases";
import { withoutCost } from "../support/cost.ts";
import { AGENT, assertAllDie, assertAllLive, eventually, fixture, openScene } from "./scene.ts";

async function supervise(scene, options = {}) {
  const supervisor = await createSupervisor({ stateDir: join(scene.folder, "state"), ...options });
  scene.atEnd(() => supervisor.shutdown());
  const spawn = ([program, ...args], env = { ...process.env, ...scene.env }) =>
    supervisor.spawn(program, args, { env });
  return { supervisor, spawn };
}

test("a command's bytes arrive unchanged, even if it prints at once and exits", async (t) => {
  const { spawn } = await supervise(await openScene(t));
  const bytes = Buffer.from(Array.from({ length: 1_000_000 }, (_, index) => index % 256));
  const echo = await spawn([process.execPath, "-e", "process.stdin.pipe(process.stdout)"]);
  echo.stdin.end(bytes);
  assert.ok(bytes.equals(await buffer(echo.stdout)));

  const brief = await spawn([process.env.ComSpec, "/d", "/c", "echo out&echo err>&2&exit 7"]);
  assert.deepEqual(withoutCost(await brief.ended), { cause: "exited", exitCode: 7 });
  assert.deepEqual([await text(brief.stdout), await text(brief.stderr)], ["out\r\n", "err\r\n"]);
});

const ENDINGS = [
  {
    when: "it is stopped",
    end: async ({ tree }) => {
      const { trees } = await tree.stop({ reason: "done" });
      assert.equal(trees[0].outcome, "stopped");
    },
    ending: { cause: "closed", reason: "done" },
  },
  {
    when: "it is stopped, and leaves at the end of its input",
    habits: "saves",
    options: { eofGraceMs: 5000 },
    end: ({ tree }) => tree.stop(),
    ending: { cause: "closed", exitCode: 0 },
  },
  {
    when: "its command exits",
    end: ({ adapter }) => adapter.exit(23),
    ending: { cause: "exited", exitCode: 23 },
  },
  {
    when: "its wrapper is killed",
    end: ({ adapter }) => process.kill(adapter.parentPid),
    ending: { cause: "wrapper-died", reason: "it exited with code 1" },
  },
  {
    when: "its supervisor shuts down",
    end: ({ supervisor }) => supervisor.shutdown(),
    ending: { cause: "shutdown" },
  },
];

for (const { when, habits, options, end, ending } of ENDINGS) {
  test(`a tree ends, and its lease says why, when ${when}`, async (t) => {
    const scene = await openScene(t, habits);
    const bystander = await scene.startBystander();
    const { supervisor, spawn } = await supervise(scene, options);
    const tree = await spawn(AGENT);
    const members = await scene.meetTree();

    await end({ supervisor, tree, adapter: members[0] });
    assert.deepEqual(withoutCost(await tree.ended), ending);
    await assertAllDie(members);
    await assertAllLive([bystander]);
    assert.deepEqual(withoutCost((await supervisor.listLeases())[0].ending), ending);
  });
}

test("a command that is missing fails with its errno", async (t) => {
  const { supervisor, spawn } = await supervise(await openScene(t));
  await assert.rejects(spawn(["no-such-server"]), { code: "ENOENT", message: /no-such-server/ });
  assert.equal((await supervisor.listLeases())[0].ending.cause, "failed-to-start");
});

test("a command is looked for on the caller's Path, however that is spelt", async (t) => {
  const scene = await openScene(t);
  const tools = join(scene.folder, "tools");
  mkdirSync(tools);
  writeFileSync(join(tools, "server.cmd"), "@echo found\r\n");
  const tree = await (await supervise(scene)).spawn(["server"], { Path: tools });
  assert.equal(await text(tree.stdout), "found\r\n");
});

const HOSTS = [
  {
    host: "process is killed",
    start(scene, args, env) {
      const { child } = scene.start([...fixture("supervisor.mjs"), ...args], { env });
      return () => child.kill();
    },
  },
  {
    host: "worker thread is terminated",
    start(_, argv, env) {
      const [, file] = fixture("supervisor.mjs");
      const worker = new Worker(file, { argv, env: { ...process.env, ...env } });
      return () => worker.terminate();
    },
  },
];

for (const { host, start } of HOSTS) {
  test(`a tree ends when its host's ${host}, and a reap finishes the lease`, async (t) => {
    const scene = await openScene(t);
    const bystander = await scene.startBystander();
    const end = start(scene, [join(scene.folder, "state"), ...AGENT], scene.env);
    const members = await scene.meetTree();
    const { supervisor } = await supervise(scene);
    const lease = async () => (await supervisor.listLeases())[0];
    await eventually("its start is on record", async () => (await lease()).adapterPid);
    assert.equal((await supervisor.reap()).trees[0].outcome, "hosted");
    await assertAllLive(members);

    await end();
    await assertAllDie(members);
    await eventually("it is reaped", async () => (await supervisor.reap(), (await lease()).ending));
    assert.equal((await lease()).ending.cause, "host-died");
    await assertAllLive([bystander]);
  });
}

test("two supervisors that start at once share one copy of the wrapper", async (t) => {
  const scene = await openScene(t, "alone");
  const start = async () => (await supervise(scene)).spawn(AGENT);
  await Promise.all([start(), start()]);
  await assertAllLive([await scene.meet("adapter"), await scene.meet("adapter")]);

  const leases = await (await supervise(scene)).supervisor.listLeases();
  const copies = globSync("state/**/acpx-wrapper.exe", { cwd: scene.folder });
  const paths = copies.map((copy) => join(scene.folder, copy));
  assert.deepEqual(
    [...paths, ...paths],
    leases.map(({ wrapperPath }) => wrapperPath),
  );
});
