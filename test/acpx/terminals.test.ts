import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspectState } from "acpx-lifecycle";
import { plainAcpx } from "../fixtures/plain-acpx.mjs";
import { killHostAndWrapper } from "../support/host.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn, terminalPrompt } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning, processesNaming } from "../support/witness.ts";

const OPTIONS = { terminal: true, permissionMode: "approve-all" };
const sh = (script, more) => ({ command: "sh", args: ["-c", script], ...more });
const exited = (exitCode) => ({ exitCode, signal: null });

/** What the agent sees of a command: each of its steps' answers, asked for in one turn. */
const CASES = [
  {
    name: "both streams and the exit code",
    create: sh("echo out; sleep 0.2; echo err >&2; exit 3"),
    answers: {
      wait_for_exit: exited(3),
      output: { output: "out\nerr\n", truncated: false, exitStatus: exited(3) },
    },
  },
  {
    name: "a death by a signal",
    create: sh("kill -KILL $$"),
    answers: { wait_for_exit: { exitCode: null, signal: "SIGKILL" } },
  },
  {
    name: "no stdin, a cwd and variables",
    create: sh('cat; echo "$PWD $A ${HOME:+home}"', {
      cwd: "/",
      env: [{ name: "A", value: "a b" }],
    }),
    answers: {
      wait_for_exit: exited(0),
      output: {
        output: `/ a b ${process.env.HOME ? "home" : ""}\n`,
        truncated: false,
        exitStatus: exited(0),
      },
    },
  },
  {
    name: "a byte limit, which keeps the end and cuts no character",
    create: { command: "printf", args: ["abcéé"], outputByteLimit: 3 },
    answers: {
      wait_for_exit: exited(0),
      output: { output: "é", truncated: true, exitStatus: exited(0) },
    },
  },
  {
    name: "a limit of zero",
    create: { command: "echo", args: ["a"], outputByteLimit: 0 },
    answers: {
      wait_for_exit: exited(0),
      output: { output: "", truncated: true, exitStatus: exited(0) },
    },
  },
  {
    name: "the default limit",
    create: { command: "perl", args: ["-e", 'print "a" x 1e6, "z"'] },
    answers: {
      wait_for_exit: exited(0),
      output: { output: `${"a".repeat(65_535)}z`, truncated: true, exitStatus: exited(0) },
    },
  },
  {
    name: "a line of script as the command",
    create: { command: "echo a | tr a b" },
    answers: {
      wait_for_exit: exited(0),
      output: { output: "b\n", truncated: false, exitStatus: exited(0) },
    },
  },
  {
    name: "arguments, which no shell reads",
    create: { command: "echo", args: ["$HOME", "a|b"] },
    answers: {
      wait_for_exit: exited(0),
      output: { output: "$HOME a|b\n", truncated: false, exitStatus: exited(0) },
    },
  },
  {
    name: "a kill, after which the output can still be read",
    create: { command: "sleep", args: ["100"] },
    answers: {
      kill: {},
      wait_for_exit: { exitCode: null, signal: "SIGTERM" },
      output: { output: "", truncated: false, exitStatus: { exitCode: null, signal: "SIGTERM" } },
    },
  },
  {
    name: "a release, after which it is unknown",
    create: { command: "sleep", args: ["100"] },
    answers: { release: {}, output: /Unknown terminal/ },
  },
  {
    name: "a missing program",
    create: { command: "no-such-program", args: [] },
    refusal: /ENOENT/,
  },
  { name: "a missing cwd", create: sh("true", { cwd: "/no/such" }), refusal: /ENOENT/ },
];

const RUNTIMES = {
  "the controller": async (scene, options) => (await scene.controller(options)).runtime,
  "plain ACPX": async (scene, options) => {
    const { runtime } = plainAcpx(scene.options(options));
    scene.defer(() => runtime.shutdown());
    return runtime;
  },
};

for (const [name, create] of Object.entries(RUNTIMES)) {
  async function openAgent(t, options = {}) {
    const scene = createScene(t);
    const runtime = await create(scene, { ...OPTIONS, ...options });
    const handle = await runtime.ensureSession(session());
    const ask = async (...requests) =>
      JSON.parse(await say(runtime, handle, `ask ${JSON.stringify(requests)}`));
    return { scene, runtime, handle, ask };
  }

  describe(`a terminal on ${name}`, { ...UNIX, concurrency: 4 }, () => {
    for (const { name, create, answers = {}, refusal } of CASES) {
      test(name, async (t) => {
        const { ask } = await openAgent(t);
        const steps = Object.keys(answers).map((step) => [`terminal/${step}`]);
        const [created, ...got] = await ask(["terminal/create", create], ...steps);
        if (refusal) assert.match(JSON.stringify(created.error), refusal);
        for (const [index, answer] of Object.values(answers).entries()) {
          if (answer instanceof RegExp) assert.match(JSON.stringify(got[index].error), answer);
          else assert.deepEqual(got[index].result, answer);
        }
      });
    }

    test("a server in the background lives until the release", async (t) => {
      const { scene, ask } = await openAgent(t);
      const create = { command: "sh", args: ["-c", '"$@" &', "sh", ...scene.shape("polite")] };
      const [{ result }, status] = await ask(
        ["terminal/create", create],
        ["terminal/wait_for_exit"],
      );
      assert.deepEqual(status.result, exited(0));
      assert.ok(await isRunning(await scene.grown()));
      await ask(["terminal/release", result]);
      assert.equal(await isRunning(await scene.grown()), false);
    });

    for (const { options, refusal } of [
      {
        options: { permissionMode: "deny-all" },
        refusal: /Permission denied for terminal\/create/,
      },
      {
        options: { permissionMode: "approve-reads" },
        refusal: /Permission denied for terminal\/create/,
      },
      {
        options: { permissionMode: "approve-reads", nonInteractivePermissions: "fail" },
        refusal: /prompt unavailable/i,
      },
    ]) {
      test(`is refused with ${Object.values(options).join(" and ")}`, async (t) => {
        const { scene, runtime, handle } = await openAgent(t, options);
        const turn = startTurn(runtime, handle, terminalPrompt(scene.shape("polite")));
        const events = await Array.fromAsync(turn.events);
        assert.match((await turn.result).error.message, refusal);
        assert.match(JSON.stringify(events), /terminal\/create running.*terminal\/create failed/);
        assert.deepEqual(await processesNaming(`${scene.treeFolder} polite`), []);
      });
    }
  });
}

describe("a terminal's daemon is under a lease of its session", { ...UNIX, concurrency: 2 }, () => {
  for (const { name, end } of [
    {
      name: "the session is closed",
      end: ({ host, handle }) => host.call("closeSession", { handle }),
    },
    {
      name: "its agent crashes",
      end: ({ host, handle }) => host.call("say", handle, "crash").catch(() => {}),
    },
    { name: "the host is killed", end: ({ host }) => host.kill() },
    {
      name: "the host and the terminal's wrapper are killed",
      end: ({ host, lease }) => killHostAndWrapper(host, lease),
    },
  ]) {
    test(`and is gone when ${name}`, async (t) => {
      const scene = createScene(t);
      const [host, bystander] = [await scene.host(OPTIONS), await scene.bystander()];
      const handle = await host.call("ensureSession", session());
      await host.call("say", handle, terminalPrompt(scene.shape("daemon")));
      const daemon = await scene.grown();

      const { trees } = await inspectState({ stateDir: scene.stateDir });
      const { lease } = trees.find(({ processes }) => processes.some(({ pid }) => pid === daemon));
      assert.deepEqual([lease.sessionKey, lease.role], [handle.sessionKey, "terminal"]);
      await end({ host, handle, lease });

      await scene.cleared();
      await until(
        "no lease is left",
        async () => (await inspectState({ stateDir: scene.stateDir })).trees.length === 0,
      );
      await bystander.assertUntouched();
    });
  }
});
