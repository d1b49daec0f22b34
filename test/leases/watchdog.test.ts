import assert from "node:assert/strict";
import { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { constants } from "node:os";
import { describe, test } from "node:test";
import { Worker } from "node:worker_threads";
import { inspectState } from "acpx-lifecycle";
import { killBoth, killHostAndWrapper, superviseElsewhere, watchdogsOf } from "../support/host.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session, statesOf } from "../support/sessions.ts";
import { LINUX, PORTABLE, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const supervise = (scene, command, options) => superviseElsewhere(scene, { command, ...options });

async function finished(scene, { leaseId }) {
  const observer = await scene.supervisor();
  return until("the lease is finished", async () =>
    (await observer.listLeases()).find((lease) => lease.leaseId === leaseId && lease.endedAt),
  );
}

describe("with nothing restarted", { ...UNIX, concurrency: 2 }, () => {
  for (const { name, end } of [
    { name: "host and wrapper are killed together", end: killHostAndWrapper },
    {
      name: "the wrapper is stopped, and the host killed",
      end: (host, { rootPid }) => (process.kill(rootPid, "SIGSTOP"), host.kill()),
    },
    { name: "the host is killed", end: (host) => host.kill() },
  ]) {
    test(`a supervisor's tree gets one SIGTERM and ends when ${name}`, async (t) => {
      const scene = createScene(t, `it's a "$HOME" \`id\``);
      const bystander = await scene.bystander();
      const command = [
        "sh",
        "-c",
        '"$@" </dev/null & exec sleep 120',
        "sh",
        ...scene.agent("--ignore-eof", "--log-eof", "--ignore-term"),
      ];
      const { host, lease } = await supervise(scene, command, { graceMs: 1000 });
      await until("the agent listens for SIGTERM", () => scene.agentLog().includes("input ended"));

      await end(host, lease);

      assert.equal((await finished(scene, lease)).ending.cause, "host-died");
      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual(scene.agentLog(), ["input ended", "SIGTERM"]);
      await bystander.assertUntouched();
    });
  }

  for (const word of [
    "two\nlines",
    "a\ttab and \x01",
    "\u2028\u{1FAE9}",
    "a space at the end ",
    "",
  ]) {
    test(`a wrapper is verified through ps when its last argument is ${JSON.stringify(word)}`, async (t) => {
      const scene = createScene(t);
      const command = ["sh", "-c", '"$0" "$1" "$2" "$3"; exit', ...scene.shape("polite"), word];
      const { host, lease } = await superviseElsewhere(scene, { command, eofGraceMs: 0 }, PORTABLE);
      await scene.grown();
      process.kill(lease.rootPid, "SIGSTOP");
      await host.kill();

      assert.equal((await finished(scene, lease)).ending.cause, "host-died");
      assert.deepEqual(await scene.survivors(), []);
    });
  }

  test("the watchdog reaps only its own controller's leases", async (t) => {
    const scene = createScene(t);
    const [orphaned, hosted, own] = await Promise.all(
      [1, 2, 3].map(() => supervise(scene, scene.shape("polite"))),
    );
    await killBoth(orphaned.host, orphaned.lease);
    await killHostAndWrapper(own.host, own.lease);
    await finished(scene, own.lease);

    const adapters = [orphaned, hosted, own].map(({ lease }) => isRunning(lease.adapterPid));
    assert.deepEqual(await Promise.all(adapters), [true, true, false]);
  });

  test("a watchdog that is killed is replaced", async (t) => {
    const scene = createScene(t);
    const { host, lease } = await supervise(scene, scene.shape("stubborn"));
    const [first] = await watchdogsOf(host.pid);
    process.kill(first.pid, "SIGKILL");
    await until("there is another", async () =>
      (await watchdogsOf(host.pid)).some(({ pid }) => pid !== first.pid),
    );

    await killHostAndWrapper(host, lease);
    await scene.cleared();
  });
});

test("one small shell watches, and only while a lease is unfinished", LINUX, async (t) => {
  const supervisor = await createScene(t).supervisor();
  assert.deepEqual(await watchdogsOf(process.pid), []);
  const trees = await Promise.all([1, 2, 3].map(() => supervisor.spawn("cat")));

  const [watchdog, ...others] = await watchdogsOf(process.pid);
  assert.deepEqual(others, []);
  assert.doesNotMatch(watchdog.cmd, /node/);
  const privateKiB = /Private_Dirty:\s+(\d+)/.exec(
    readFileSync(`/proc/${watchdog.pid}/smaps_rollup`, "utf8"),
  )[1];
  assert.ok(Number(privateKiB) < 1024);

  await Promise.all(trees.map((tree) => tree.stop()));
  assert.deepEqual(await watchdogsOf(process.pid), []);
});

describe("a controller in a worker thread", LINUX, () => {
  async function startWorker(scene) {
    const code = `
      const { parentPort, workerData } = require("node:worker_threads");
      import("acpx-lifecycle").then(async ({ createLifecycleController }) => {
        const controller = await createLifecycleController(workerData.options);
        const handle = await controller.ensureSession(workerData.session);
        for (const text of workerData.prompts) {
          await controller.runtime.startTurn({ handle, text, mode: "prompt", requestId: text }).result;
        }
        parentPort.postMessage((await controller.listLeases())[0]);
      });`;
    const options = scene.options({
      agents: { mock: scene.agent("--ignore-eof", "--ignore-term") },
    });
    const workerData = {
      options,
      session: session(),
      prompts: ["a", runPrompt(scene.shape("daemon"))],
    };
    const worker = new Worker(code, { eval: true, workerData, execArgv: [] });
    scene.defer(() => worker.terminate());
    const [lease] = await once(worker, "message");
    await scene.grown();
    return { worker, lease, options };
  }

  test("keeps its tree while it lives, and leaves none when it is terminated", async (t) => {
    const scene = createScene(t);
    const bystander = await scene.bystander();
    const { worker, lease } = await startWorker(scene);
    assert.equal((await inspectState({ stateDir: scene.stateDir })).trees[0].status, "live");

    await worker.terminate();

    assert.equal((await finished(scene, lease)).ending.cause, "host-died");
    assert.deepEqual(await scene.survivors(), []);
    await bystander.assertUntouched();
  });

  test("has its adapter stopped before a successor starts another on the conversation", async (t) => {
    const scene = createScene(t);
    const { worker, lease, options } = await startWorker(scene);
    process.kill(lease.rootPid, "SIGSTOP");
    for (const { pid } of await watchdogsOf(process.pid)) process.kill(pid, "SIGSTOP");
    const stopped = await watchdogsOf(process.pid);
    scene.defer(() => stopped.forEach(({ pid }) => process.kill(pid, "SIGKILL")));
    await worker.terminate();

    let wasAlone;
    const onSpawned = async () => void (wasAlone = !(await isRunning(lease.adapterPid)));
    const successor = await scene.controller({
      ...options,
      eofGraceMs: 0,
      processLifecycle: { onSpawned },
    });
    assert.equal(
      await say(successor.runtime, await successor.ensureSession(session()), "b"),
      "a;b;",
    );
    assert.equal(wasAlone, true);
  });
});

describe("after the state directory is deleted under a live host", UNIX, () => {
  for (const first of ["the host", "another controller"]) {
    test(`its later leases can be reaped, if ${first} is first to write there`, async (t) => {
      const scene = createScene(t);
      const host = await scene.host({
        eofGraceMs: 0,
        agents: { mock: scene.agent("--ignore-eof") },
      });
      const earlier = await host.call("ensureSession", session("earlier"));
      rmSync(scene.stateDir, { recursive: true });
      if (first !== "the host") await scene.controller();
      await host.call("ensureSession", session("later"));
      assert.equal(
        (await host.call("closeSession", { handle: earlier })).trees[0].outcome,
        "stopped",
      );

      await killBoth(host, (await host.call("listLeases")).at(-1));
      const successor = await scene.controller();
      await successor.reapStartupOrphans();

      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual(statesOf(await successor.listLeases()), ["closed", "closed"]);
    });
  }
});

test("a watchdog that cannot start is a problem, once, and is tried again", LINUX, async (t) => {
  const scene = createScene(t);
  const supervisor = await scene.supervisor();
  // The kernel holds root to no limit on processes, so its refusal is scripted.
  const { spawn } = ChildProcess.prototype;
  const refused = [];
  t.mock.method(ChildProcess.prototype, "spawn", function (options) {
    const isRefused = options.args.includes("acpx-watchdog") && refused.length < 2;
    if (isRefused) this._handle.spawn = () => (refused.push(this), -constants.errno.EAGAIN);
    return spawn.call(this, options);
  });
  await supervisor.spawn("cat");

  await until(
    "a watchdog runs",
    async () => refused.length === 2 && (await watchdogsOf(process.pid)).length,
  );
  const problems = scene.events.filter(({ type }) => type === "problem");
  assert.equal(problems.length, 1);
  assert.match(problems[0].reason, /watchdog could not start \(the limit on processes is reached/);
});
