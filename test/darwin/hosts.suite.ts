import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createSupervisor } from "acpx-lifecycle/leases";
import { execa } from "execa";
import { killHostAndWrapper } from "../support/host.ts";
import { CLI, fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { OWN_PERL } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";
import { buildStandIn } from "./stand-in.ts";
import { growUnseen, hostWithDaemon, SIMULATED, stepsCommand, UNSEEN } from "./support.ts";

const cli = (args, env) => execa(process.execPath, [CLI, ...args], { reject: false, env });

async function supervise(scene, options) {
  const supervisor = await createSupervisor({
    stateDir: scene.stateDir,
    graceMs: 100,
    eofGraceMs: 20,
    ...options,
  });
  scene.defer(() => supervisor.shutdown());
  assert.equal(supervisor.containment.backEnd, "darwin");
  return supervisor;
}

describe("a killed wrapper, on the darwin back end", { concurrency: 2 }, () => {
  for (const { name, steps, perl, escapesHost = false, escapes = escapesHost } of UNSEEN) {
    test(`${name}, born unseen, ${escapes ? "escapes" : "is found by"} the host`, async (t) => {
      const scene = createScene(t);
      const supervisor = await supervise(scene);
      const [program, ...args] = stepsCommand(scene, steps, perl);
      const tree = await supervisor.spawn(program, args);
      const [{ rootPid }] = await supervisor.listLeases();
      const daemon = await growUnseen(scene, rootPid, steps);
      const bystander = await scene.bystander({ detached: true });

      process.kill(rootPid, "SIGKILL");

      assert.equal((await tree.ended).cause, "wrapper-died");
      assert.equal(await isRunning(daemon), escapes);
      assert.equal((await scene.survivors()).length, escapes ? 1 : 0);
      await bystander.assertUntouched();
    });
  }
});

describe("hosts, on the darwin back end", { concurrency: 2 }, () => {
  test("a supervisor stops one tree, with its retitled Node daemon, and not the other", async (t) => {
    const [scene, other] = [createScene(t), createScene(t)];
    const supervisor = await supervise(scene);
    const [tree] = await Promise.all(
      [scene, other].map((place) => {
        const [program, ...args] = stepsCommand(place, "child orphan setsid orphan node");
        return supervisor.spawn(program, args, { env: {} });
      }),
    );
    const [, neighbour] = await Promise.all([scene.grown(), other.grown()]);

    await tree.stop({ reason: "done" });

    assert.deepEqual(await scene.survivors(), []);
    assert.equal((await tree.ended).cause, "closed");
    assert.ok(await isRunning(neighbour));
  });

  test("maxMemoryBytes counts a detached daemon", async (t) => {
    const scene = createScene(t);
    const supervisor = await supervise(scene, { maxMemoryBytes: 64 * 2 ** 20 });
    const small = await supervisor.spawn(OWN_PERL, [fixture("hog.pl"), "8", "daemon"]);
    const large = await supervisor.spawn(OWN_PERL, [fixture("hog.pl"), "100", "daemon"]);

    const { cause, reason, peakMemoryBytes } = await large.ended;

    assert.equal(cause, "memory");
    assert.ok(peakMemoryBytes > 64 * 2 ** 20);
    assert.ok(!(await isRunning(/largest process was perl \(pid (\d+)/.exec(reason)[1])));
    await small.stop();
    assert.equal((await small.ended).cause, "closed");
  });

  test("the watchdog clears a bare daemon when host and wrapper are killed together", async (t) => {
    const scene = createScene(t);
    const { host, lease } = await hostWithDaemon(scene);
    const bystander = await scene.bystander();
    await killHostAndWrapper(host, lease);
    await scene.cleared();
    await bystander.assertUntouched();
  });

  test("ps shows a bare daemon with its memory, and stop ends it", async (t) => {
    const scene = createScene(t);
    const { host, lease, daemon } = await hostWithDaemon(scene);
    const { stdout } = await cli(["ps", "--json", "--state-dir", scene.stateDir]);
    const [{ status, processes }] = JSON.parse(stdout).trees;
    const { name, memoryBytes, startedAt } = processes.find(({ pid }) => pid === daemon);
    assert.deepEqual([status, name], ["live", "perl"]);
    assert.ok(memoryBytes > 0 && Math.abs(Date.now() - startedAt) < 120_000);

    const { exitCode } = await cli(["stop", lease.sessionKey, "--state-dir", scene.stateDir]);

    assert.deepEqual([exitCode, await scene.survivors()], [0, []]);
    assert.equal((await host.call("listLeases"))[0].ending.cause, "stopped");
  });

  test("doctor says why the self-check failed", SIMULATED, async (t) => {
    const { folder } = createScene(t);
    const env = await buildStandIn(folder, ["FAULT_IDS"]);
    const { stdout, exitCode } = await cli(["doctor", "--state-dir", folder], env);
    assert.match(stdout, /portable back end, because the self-check .* wrong about unique ids/);
    assert.notEqual(exitCode, 0);
  });
});
