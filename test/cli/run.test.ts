import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { execa } from "execa";
import { openSession } from "../support/open-session.ts";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const run = (scene, ...args) =>
  execa(process.execPath, [CLI, "run", "--state-dir", scene.stateDir, ...args], {
    reject: false,
    detached: true,
    timeout: 120_000,
  });

describe("acpx-lifecycle run", UNIX, () => {
  test("runs the example agent, shows its tree, and stops its stubborn helper", async (t) => {
    const { exitCode, stdout } = await run(createScene(t), "--prompt", "ping");
    const helper = Number(/You said "ping"\. .* pid (\d+)/.exec(stdout)[1]);

    assert.equal(exitCode, 0);
    assert.match(stdout, /lease \w+ is open\n {2}└─ acpx-wrapper .*\n {5}└─ .*\n {8}└─ /);
    assert.match(
      stdout,
      new RegExp(`lease \\w+ is closed\\n  stopped \\S+ \\(${helper}\\), .*acpx-wrapper`),
    );
    assert.equal(await isRunning(helper), false);
  });

  test("resumes a named session, with any adapter", async (t) => {
    const scene = createScene(t);
    await run(scene, "--session", "mine", "--prompt", "a", "--", ...scene.agent());
    const { stdout } = await run(
      scene,
      "--session",
      "mine",
      "--prompt",
      "b",
      "--json",
      "--",
      ...scene.agent(),
    );
    const { reply, trees } = JSON.parse(stdout);
    assert.deepEqual([reply, trees[0].outcome], ["a;b;", "stopped"]);
  });

  test("Ctrl-C cancels the turn", async (t) => {
    const scene = createScene(t);
    const cli = run(scene, "--prompt", "hang", "--", ...scene.agent());
    await until("the turn hangs", () => scene.agentLog().includes("hanging"));
    process.kill(-cli.pid, "SIGINT");

    const { exitCode, stdout } = await cli;
    assert.equal(exitCode, 130);
    assert.match(stdout, /The turn was cancelled\.[^]*is open[^]*is closed/);
    assert.deepEqual(await scene.survivors(), []);
  });

  test("does not take over a live host's session, or replace another agent's conversation", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t);
    await tell("a");
    const inUse = await run(scene, "--session", handle.sessionKey, "--", ...scene.agent());
    assert.match(inUse.stderr, /is in use/);

    await controller.closeSession({ handle });
    const example = await run(scene, "--session", handle.sessionKey);
    assert.match(example.stderr, /is another agent's/);
    // The session's own folder is not this command's working directory.
    const args = ["--session", handle.sessionKey, "--prompt", "b", "--", ...scene.agent()];
    assert.match((await run(scene, ...args)).stdout, /^a;b;$/m);

    assert.match((await run(scene, ...args, "--new")).stdout, /^a;b;b;$/m);
  });

  test("a second Ctrl-C closes a session that ignores the first", async (t) => {
    const scene = createScene(t);
    const cli = run(scene, "--prompt", "hang", "--", ...scene.agent("--ignore-cancel"));
    await until("the turn hangs", () => scene.agentLog().includes("hanging"));
    process.kill(-cli.pid, "SIGINT");
    await until("the agent has heard", () => scene.agentLog().includes("session/cancel"));
    assert.notDeepEqual(await scene.survivors(), []);
    process.kill(-cli.pid, "SIGINT");

    const { exitCode, stdout } = await cli;
    assert.equal(exitCode, 130);
    assert.match(stdout, /is closed/);
    assert.deepEqual(await scene.survivors(), []);
  });

  for (const { args, exitCode, error } of [
    { args: ["--", "no-such-agent"], exitCode: 1, error: /"no-such-agent" was not found/ },
    { args: ["--agent", "codex", "--", "cat"], exitCode: 2, error: /either --agent or a command/ },
    { args: ["--state-dir", "package.json"], exitCode: 2, error: /expects a folder/ },
    { args: ["--promt", "hi"], exitCode: 2, error: /unknown option '--promt'/ },
  ]) {
    test(`"${args.join(" ")}" fails with ${exitCode}, and no stack trace`, async (t) => {
      const result = await run(createScene(t), ...args);
      assert.equal(result.exitCode, exitCode);
      assert.match(result.stderr, error);
      assert.doesNotMatch(result.stderr, /^\s+at /m);
    });
  }
});
