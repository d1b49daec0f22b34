import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { AS_USER, CHOSEN_BACK_ENDS, LINUX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { createOpenScene, openChannel } from "./support.ts";

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  function start(t, command, request = {}) {
    const wrapper = [WRAPPER, "--no-handshake", "--grace-ms=100", "--", ...command];
    const channel = openChannel(t, wrapper, { env, request });
    const { stdout, stderr } = channel.child;
    const closed = once(channel.child, "close");
    return { ...channel, output: text(stdout), errors: text(stderr), closed };
  }
  const inBackground = (command) => ["sh", "-c", '"$@" & read x; exit 3', "sh", ...command];

  describe(`the channel, on the ${backEnd} back end`, UNIX, () => {
    const PROBE = ["sh", "-c", 'echo $$ "$ACPX_WRAPPER_CHANNEL"; (: >&3) && echo open; exit 7'];

    test("tells of the start and the exit, and the command gets no part of it", async (t) => {
      const { reports, output, closed } = start(t, PROBE);
      await closed;
      const pid = Number(await output);
      assert.equal(reports.length, 3);
      assert.partialDeepStrictEqual(reports, [
        { type: "started", adapterPid: pid, processGroupId: pid },
        { type: "exited", status: { code: 7 } },
        { type: "done" },
      ]);
      assert.deepEqual(reports[2].survivors, []);
    });

    test("is ignored, and not passed on, if it is another process's", async (t) => {
      const { reports, output, closed } = start(t, PROBE, { hostPid: process.ppid });
      await closed;
      assert.deepEqual(reports, []);
      assert.match(await output, /^\d+ \n$/);
    });

    test("names the errno of a failed start, which stderr does not", async (t) => {
      const { reports, errors, closed } = start(t, ["no-such-adapter"]);
      await closed;
      assert.deepEqual(reports, [{ type: "failed", code: "ENOENT" }]);
      assert.equal(await errors, "");
    });

    test("names a failure of the wrapper's own, which stderr does not", async (t) => {
      const { reports, errors, closed } = start(t, []);
      await closed;
      assert.match(reports[0].problem, /expected a command/);
      assert.equal(await errors, "");
    });

    test("leaves stderr to the command when a daemon is spared", async (t) => {
      const scene = createScene(t);
      const script = 'echo own >&2; "$@" >/dev/null 2>&1; read x';
      const { child, errors } = start(t, ["sh", "-c", script, "sh", ...scene.shape("kept")]);
      const pid = await scene.grown();
      child.stdin.end();
      assert.equal(await errors, "own\n");
      assert.ok(await isRunning(pid));
    });

    for (const { name, end, order } of [
      { name: "the exit", end: (child) => child.stdin.end(), order: "exited stopping" },
      { name: "a signal", end: (child) => child.kill(), order: "told stopping exited" },
    ]) {
      test(`shows by its order that ${name} ended the tree`, async (t) => {
        const scene = createScene(t);
        const { child, types, closed } = start(t, inBackground(scene.shape("stubborn")));
        await scene.grown();
        end(child);
        await closed;
        assert.equal(types(), `started ${order} done`);
      });
    }

    test("ends the tree when the host hangs up", async (t) => {
      const scene = createScene(t);
      const bystander = await scene.bystander();
      const { child } = start(t, scene.shape("own-session"));
      await scene.grown();
      child.stdio[3].destroy();
      await scene.cleared();
      await bystander.assertUntouched();
    });

    for (const { name, end, order } of [
      { name: "it is stopped", end: (child) => child.kill(), order: "told stopping done" },
      {
        name: "the host hangs up",
        end: (child) => child.stdio[3].end(),
        order: "stopping done",
      },
      { name: "it ends by itself", end: (_, pid) => process.kill(pid), order: "done" },
    ]) {
      test(`a lingering tree outlives its command until ${name}`, async (t) => {
        const scene = createScene(t);
        const command = inBackground(scene.shape("polite"));
        const { child, types, closed } = start(t, command, { linger: true });
        const pid = await scene.grown();
        child.stdin.end();
        await until("the command has exited", () => types().includes("exited"));
        assert.ok(await isRunning(pid));
        end(child, pid);
        assert.deepEqual(await closed, [3, null]);
        assert.equal(types(), `started exited ${order}`);
        assert.deepEqual(await scene.survivors(), []);
      });
    }

    test("a command that leaves nothing does not linger", async (t) => {
      const { types, closed } = start(t, ["true"], { linger: true });
      assert.deepEqual(await closed, [0, null]);
      assert.equal(types(), "started exited done");
    });
  });
}

describe("an ordinary user's oomScoreAdj", LINUX, () => {
  for (const { name, host, asked, expected } of [
    { name: "is the command's and its children's", host: 600, asked: 800, expected: 800 },
    { name: "is never below the host's", host: 800, asked: 600, expected: 800 },
    { name: "is never negative", host: 600, asked: -1000, expected: 600 },
    { name: "is the host's if none is asked for", host: 600, expected: 600 },
  ]) {
    test(`${name}, and the wrapper keeps the host's`, async (t) => {
      const { wrapper } = createOpenScene(t);
      const asHost = ["sh", "-c", `echo ${host} >/proc/self/oom_score_adj && exec "$@"`, "sh"];
      const adapter = ["sh", "-c", "cat /proc/$$/oom_score_adj /proc/self/oom_score_adj; read x"];
      const command = [...AS_USER, ...asHost, wrapper, "--no-handshake", "--", ...adapter];
      const { child, reported } = openChannel(t, command, { request: { oomScoreAdj: asked } });
      const output = text(child.stdout);
      await reported("started");
      assert.equal(readFileSync(`/proc/${child.pid}/oom_score_adj`, "utf8"), `${host}\n`);
      child.stdin.end();
      assert.equal(await output, `${expected}\n${expected}\n`);
    });
  }
});
