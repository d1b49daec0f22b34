import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { execa, execaSync } from "execa";
import { WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { followed, leaseOf } from "./rosters.ts";
import { growUnseen, platform, SIMULATED, stepsCommand, UNSEEN } from "./support.ts";

const REAL_TIME = {
  skip: SIMULATED.skip || (execaSync({ reject: false })`chrt --rr 1 true`.failed && "needs root"),
};

function wrap(scene, command, stdin = "ignore") {
  const env = leaseOf(scene);
  const options = { env, stdio: [stdin, "ignore", "ignore"], reject: false };
  const wrapper = execa(WRAPPER, ["--grace-ms=100", "--", ...command], options);
  scene.defer(() => void wrapper.kill("SIGKILL"));
  return wrapper;
}

describe("following forks, on the darwin back end", { concurrency: 2 }, () => {
  for (const { name, steps, perl, escapes = false } of UNSEEN) {
    test(`${name} ${escapes ? "escapes" : "ends"} if it is born unseen`, async (t) => {
      const scene = createScene(t);
      const wrapper = wrap(scene, stepsCommand(scene, steps, perl));
      const daemon = await growUnseen(scene, wrapper.pid, steps);
      const bystander = await scene.bystander({ detached: true });

      process.kill(wrapper.pid, "SIGCONT");
      process.kill(wrapper.pid, "SIGTERM");
      await wrapper;

      assert.equal(await isRunning(daemon), escapes);
      assert.equal((await scene.survivors()).length, escapes ? 1 : 0);
      await bystander.assertUntouched();
    });
  }

  test("a stranger's job is left alone, though it is born unseen beside a member's", async (t) => {
    const [scene, other] = [createScene(t), createScene(t)];
    const steps = "child setsid pause orphan bare";
    const wrapper = wrap(scene, stepsCommand(scene, steps));
    const job = await growUnseen(scene, wrapper.pid, steps);
    const [perl, ...args] = stepsCommand(other, "orphan bare");
    await execa(perl, args, { detached: true, stdio: "ignore" });
    const stranger = await other.grown();

    process.kill(wrapper.pid, "SIGCONT");
    process.kill(wrapper.pid, "SIGTERM");
    await wrapper;

    assert.deepEqual([await isRunning(job), await isRunning(stranger)], [false, true]);
  });

  test("the wrapper is scheduled in real time, and its tree is not", REAL_TIME, async (t) => {
    const scene = createScene(t);
    const wrapper = wrap(scene, stepsCommand(scene, "child"));
    const member = await scene.grown();
    await followed(member);
    assert.match((await execa`chrt --pid ${wrapper.pid}`).stdout, /SCHED_RR/);
    assert.match((await execa`chrt --pid ${member}`).stdout, /SCHED_OTHER/);
  });

  test("between forks, the wrapper sleeps", SIMULATED, async (t) => {
    const scene = createScene(t);
    const wrapper = wrap(scene, stepsCommand(scene, "child setsid"));
    await scene.grown();
    const wakeUps = () => readFileSync(`/proc/${wrapper.pid}/status`, "utf8").match(/^vol.*/m)[0];
    await until("it has slept for over a second", async () => {
      const before = wakeUps();
      await setTimeout(1500);
      return wakeUps() === before;
    });
  });

  test("the roster is private, and goes with the tree", async (t) => {
    const scene = createScene(t);
    const wrapper = wrap(scene, stepsCommand(scene, "child setsid"));
    const roster = await followed(await scene.grown());
    assert.equal(statSync(roster).mode & 0o777, 0o600);
    process.kill(wrapper.pid, "SIGTERM");
    await wrapper;
    assert.ok(!existsSync(roster));
  });

  test("a killed wrapper's roster stays for as long as it proves anything", async (t) => {
    const scene = createScene(t);
    const wrapper = wrap(scene, stepsCommand(scene, "bare"));
    const adapter = await scene.grown();
    const roster = await followed(adapter);
    process.kill(wrapper.pid, "SIGKILL");
    await wrapper;

    const list = () => platform.list({ detailsSince: "0" });
    assert.match((await list()).at(adapter).details.mark, /^\d+$/);
    assert.ok(existsSync(roster));
    process.kill(adapter, "SIGKILL");
    await until("the roster is removed", async () => (await list(), !existsSync(roster)));
  });

  test("a process that the agent debugs is not its child", SIMULATED, async (t) => {
    const scene = createScene(t);
    // Any user's debugger may attach to it: prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY).
    const script = '$| = 1; syscall(157, 0x59616d61, -1, 0, 0, 0); print "ready"; sleep 120';
    const stranger = execa("perl", ["-e", script], { reject: false });
    scene.defer(() => void stranger.kill("SIGKILL"));
    await new Promise((resolve) => stranger.stdout.once("data", resolve));
    const attach = `syscall(101, 16, ${stranger.pid}, 0, 0); sleep 120`;
    const wrapper = wrap(scene, ["perl", "-e", attach]);
    await until("it is traced", async () => (await platform.find(stranger.pid)).stopped);

    process.kill(wrapper.pid, "SIGTERM");
    await wrapper;

    assert.ok(await isRunning(stranger.pid));
  });
});
