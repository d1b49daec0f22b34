import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createSupervisor } from "acpx-lifecycle/leases";
import { killBoth } from "../support/host.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, session, statesOf } from "../support/sessions.ts";
import { PORTABLE } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { hostWithDaemon, platform } from "./support.ts";

/** A host on the portable back end. Its lease is edited as the test says, and to have a Mac's realm. */
async function portableHost(scene) {
  const host = await scene.host({}, { env: PORTABLE });
  const handle = await host.call("ensureSession", session());
  await host.call("say", handle, runPrompt(scene.shape("daemon")));
  await scene.grown();
  const [lease] = await host.call("listLeases");
  assert.match(lease.rootBirth, /^\d{10}$/);

  const path = join(scene.stateDir, "leases", `${lease.leaseId}.json`);
  const edit = (changes) => {
    const realm = { ...lease.realm, namespace: "portable" };
    const stored = JSON.parse(readFileSync(path, "utf8"));
    writeFileSync(path, JSON.stringify({ ...stored, realm, ...changes }));
  };
  return { host, lease, edit };
}

async function reapNatively(scene) {
  const supervisor = await createSupervisor({ stateDir: scene.stateDir, graceMs: 100 });
  scene.defer(() => supervisor.shutdown());
  const { trees } = await supervisor.reap();
  return { outcomes: trees.map(({ outcome }) => outcome), leases: await supervisor.listLeases() };
}

describe("leases of the portable back end, on the darwin back end", { concurrency: 2 }, () => {
  test("a live host's is left alone", async (t) => {
    const scene = createScene(t);
    const { lease, edit } = await portableHost(scene);
    edit();
    assert.deepEqual((await reapNatively(scene)).outcomes, ["hosted"]);
    assert.ok(await isRunning(lease.adapterPid));
  });

  test("an orphan is reaped, and keeps its births as they were written", async (t) => {
    const scene = createScene(t);
    const { host, lease, edit } = await portableHost(scene);
    await killBoth(host, lease);
    edit();
    const { outcomes, leases } = await reapNatively(scene);
    assert.deepEqual([outcomes, await scene.survivors()], [["stopped"], []]);
    assert.equal(leases[0].rootBirth, lease.rootBirth);
  });

  test("a live root is verified, once its host's birth is a second off", async (t) => {
    const scene = createScene(t);
    const { host, lease, edit } = await portableHost(scene);
    process.kill(host.pid, "SIGSTOP");
    edit({ host: { ...lease.host, birth: String(lease.host.birth - 1) } });
    const supervisor = await createSupervisor({ stateDir: scene.stateDir });
    scene.defer(() => supervisor.shutdown());
    const { reason } = await supervisor.verifyOwnedTree((await supervisor.listLeases())[0]);
    assert.match(reason, /its wrapper is still running/);
    assert.deepEqual((await reapNatively(scene)).outcomes, ["stopped"]);
    assert.deepEqual(await scene.survivors(), []);
  });

  for (const { name, secondsOff, outcome } of [
    { name: "a second later", secondsOff: -1, outcome: "stopped" },
    { name: "in the very second", secondsOff: 0, outcome: "left" },
  ]) {
    test(`a stranger that got the root's pid ${name} gets no signal`, async (t) => {
      const scene = createScene(t);
      const bystander = await scene.bystander({ detached: true });
      const { host, lease, edit } = await portableHost(scene);
      await killBoth(host, lease);
      const second = Math.floor((await platform.find(bystander.pid)).birth / 1e6);
      edit({ rootPid: bystander.pid, rootBirth: String(second + secondsOff) });
      assert.deepEqual((await reapNatively(scene)).outcomes, [outcome]);
      await bystander.assertUntouched();
    });
  }
});

describe("beside the darwin back end", { concurrency: 2 }, () => {
  test("a portable host leaves its leases alone", async (t) => {
    const scene = createScene(t);
    const { host, lease, daemon } = await hostWithDaemon(scene);
    await killBoth(host, lease);
    const successor = await scene.host({}, { env: PORTABLE });
    const { trees } = await successor.call("reapStartupOrphans");
    assert.deepEqual([trees[0].outcome, await isRunning(daemon)], ["left", true]);
  });

  for (const { name, hostEnv, wrapperEnv } of [
    { name: "a portable wrapper under a darwin host", hostEnv: {}, wrapperEnv: "portable" },
    { name: "a darwin wrapper under a portable host", hostEnv: PORTABLE, wrapperEnv: "" },
  ]) {
    for (const [signal, state] of [
      ["SIGTERM", "lost"],
      ["SIGKILL", "closed"],
    ]) {
      test(`${name} leaves nothing after ${signal}, and touches nothing else`, async (t) => {
        const scene = createScene(t);
        const host = await scene.host({}, { env: hostEnv });
        const sessionOptions = { env: { ACPX_LIFECYCLE_PLATFORM: wrapperEnv } };
        const handle = await host.call("ensureSession", session(undefined, { sessionOptions }));
        const { env } = JSON.parse(await host.call("say", handle, "info"));
        assert.equal(env.ACPX_LIFECYCLE_PLATFORM, wrapperEnv);
        await host.call("say", handle, runPrompt(scene.shape("daemon")));
        await scene.grown();
        const bystander = await scene.bystander();

        process.kill((await host.call("listLeases"))[0].rootPid, signal);

        await until("the lease ends", async () => (await host.call("listLeases"))[0].endedAt);
        assert.deepEqual(await scene.survivors(), []);
        assert.deepEqual(statesOf(await host.call("listLeases")), [state]);
        await bystander.assertUntouched();
      });
    }
  }
});
