import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { stopState } from "acpx-lifecycle";
import { withoutCost } from "../support/cost.ts";
import { openSession as open } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session, startTurn } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const filesHolding = ({ stateDir }, text) =>
  readdirSync(stateDir, { recursive: true })
    .filter((name) => !/^(wrappers|sessions)/.test(name))
    .map((name) => join(stateDir, name))
    .filter((path) => statSync(path).isFile() && readFileSync(path, "utf8").includes(text));

describe(
  "a turn whose agent goes says how, and the conversation resumes",
  { ...UNIX, concurrency: 3 },
  () => {
    for (const { name, prompt = "hang", flags = [], end, ending, message } of [
      {
        name: "it exits",
        prompt: "exit 7 out of cheese",
        ending: { cause: "exited", exitCode: 7 },
        message: /exited with code 7\nIts stderr ended with: exit 7 out of cheese$/,
      },
      {
        name: "it is killed",
        end: ({ adapterPid }) => process.kill(adapterPid, "SIGKILL"),
        ending: { cause: "exited", signal: "SIGKILL" },
        message: /killed by SIGKILL/,
      },
      {
        name: "its wrapper is killed",
        flags: ["--ignore-eof"],
        end: ({ rootPid }) => process.kill(rootPid, "SIGKILL"),
        ending: { cause: "wrapper-died", reason: "it was killed by SIGKILL" },
        message: /its wrapper died/,
      },
      {
        name: "it closes its stdout and lingers",
        prompt: "hang up",
        flags: ["--ignore-eof"],
        ending: {
          cause: "closed",
          reason: "it closed its output, but did not exit",
          exitCode: 143,
        },
        message: /closed its output/,
      },
      {
        name: "an operator stops it",
        end: ({ leaseId }, { stateDir }) =>
          stopState({ stateDir, leaseIds: [leaseId], reason: "stuck", stoppedBy: "root" }),
        ending: { cause: "stopped", reason: "stuck", stoppedBy: "root", exitCode: 143 },
        message: /stopped by root: stuck/,
      },
    ]) {
      test(name, async (t) => {
        const { scene, controller, handle, hang, tell } = await open(t, flags, { eofGraceMs: 100 });
        const [lease] = await controller.listLeases();
        const turn = end ? await hang() : startTurn(controller.runtime, handle, prompt);
        await end?.(lease, scene);

        const { status, error } = await turn.result;
        assert.equal(status, "failed");
        assert.match(error.message, message);
        assert.doesNotMatch(error.message, /null/);
        const endingOf = async () => (await controller.listLeases())[0].ending;
        assert.deepEqual(withoutCost(await until("it has ended", endingOf)), ending);
        assert.deepEqual(await scene.survivors(), []);
        assert.equal(await tell("a"), "a;");
      });
    }
  },
);

describe("endings", { ...UNIX, concurrency: 3 }, () => {
  test("a close's reason is on the lease, in the event and in the report", async (t) => {
    const { scene, controller, handle } = await open(t);
    const { trees } = await controller.closeSession({ handle, reason: "the user left" });

    const ending = { cause: "closed", reason: "the user left", exitCode: 0 };
    const event = scene.events.at(-1);
    assert.deepEqual([trees[0].ending, event.ending, event.lease.ending].map(withoutCost), [
      ending,
      ending,
      ending,
    ]);
    assert.equal(event.reason, "it was closed: the user left");
  });

  test("an agent that exits before its session is open has failed to start", async (t) => {
    const controller = await createScene(t).controller({
      agents: { mock: ["sh", "-c", "exit 3"] },
    });
    await assert.rejects(
      controller.ensureSession(session()),
      /did not start: it exited with code 3$/,
    );
    assert.deepEqual(withoutCost((await controller.listLeases())[0].ending), {
      cause: "failed-to-start",
      exitCode: 3,
    });
  });

  test("the end of a crashed agent's stderr is kept, private and bounded, until its lease expires", async (t) => {
    const { scene, controller, handle } = await open(t);
    await startTurn(controller.runtime, handle, `exit 1 ${"x".repeat(50_000)} last-words`).result;

    const [path, ...others] = filesHolding(scene, "last-words");
    assert.deepEqual(others, []);
    assert.ok(statSync(path).size < 10_000 && (statSync(path).mode & 0o077) === 0);
    assert.doesNotMatch(
      JSON.stringify([scene.events, await controller.listLeases()]),
      /last-words/,
    );

    await controller.configure({ retentionMs: 0 });
    await controller.reapStartupOrphans();
    assert.deepEqual(filesHolding(scene, "last-words"), []);
  });

  test("a turn fails at once when its agent closes stdout, which still has time to save", async (t) => {
    const { controller, handle } = await open(t, ["--ignore-eof"], { eofGraceMs: 600_000 });
    const { error } = await startTurn(controller.runtime, handle, "hang up").result;
    assert.match(error.message, /closed its output/);
    const [{ adapterPid }] = await controller.listLeases();
    assert.ok(await isRunning(adapterPid));
    process.kill(adapterPid);
  });

  test("a start that we end leaves a closed lease", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller({
      agents: { mock: scene.agent("--unauthenticated") },
    });
    await assert.rejects(controller.ensureSession(session()), /Authentication required/);
    const [{ state, ending }] = await controller.listLeases();
    assert.deepEqual([state, ending.cause], ["closed", "failed-to-start"]);
  });

  test("an operator with a shorter grace period than the host's adds no SIGTERM", async (t) => {
    const { scene, controller } = await open(t, ["--ignore-eof", "--ignore-term"], {
      graceMs: 2 ** 31 - 1,
    });
    const leaseIds = (await controller.listLeases()).map(({ leaseId }) => leaseId);
    await assert.rejects(
      stopState({ stateDir: scene.stateDir, leaseIds, dryrun: true }),
      /Write "dryRun"/,
    );
    await stopState({ stateDir: scene.stateDir, leaseIds, graceMs: 1000 });
    assert.deepEqual([scene.agentLog(), await scene.survivors()], [["SIGTERM"], []]);
  });

  test("nothing of a closed agent's stderr is kept", async (t) => {
    const { scene, controller, handle, tell } = await open(t);
    await tell(runPrompt(["sh", "-c", "echo chatter >&2"]));
    await controller.closeSession({ handle });
    assert.deepEqual(filesHolding(scene, "chatter"), []);
  });
});

describe("when ACPX is done with an agent", { ...UNIX, concurrency: 3 }, () => {
  const oneShot = (controller) => controller.ensureSession(session("once", { mode: "oneshot" }));
  const ENDINGS = [
    {
      name: "a one-shot turn",
      end: async ({ controller }) => say(controller.runtime, await oneShot(controller), "a"),
    },
    {
      name: "a one-shot turn that times out",
      async end({ controller }) {
        const handle = await oneShot(controller);
        const input = { handle, text: "hang", mode: "prompt", requestId: "1", timeoutMs: 300 };
        assert.equal((await controller.runtime.startTurn(input).result).status, "failed");
      },
    },
    { name: "a doctor's probe", end: ({ controller }) => controller.runtime.doctor() },
    {
      name: "a discard",
      end: async ({ controller }) =>
        controller.closeSession({
          handle: await controller.ensureSession(session()),
          discardPersistentState: true,
        }),
    },
  ];
  const FLAGS = ["--can-close", "--ignore-cancel"];

  for (const { name, end } of ENDINGS) {
    test(`after ${name}, it has eofGraceMs to save`, async (t) => {
      const scene = createScene(t);
      const agents = { mock: scene.agent(...FLAGS, "--slow-save") };
      await end({
        controller: await scene.controller({ agents, probeAgent: "mock", eofGraceMs: 600_000 }),
      });
      assert.equal(scene.agentLog().at(-1), "saved");
    });

    test(`after ${name}, it gets one SIGTERM, and the daemon that it kept at start-up lives`, async (t) => {
      const scene = createScene(t);
      const keep = `"$1" "$2" "$3" "$4"; until [ -e "$3/ready" ]; do sleep 0.05; done; shift 4; exec "$@"`;
      const agent = scene.agent(...FLAGS, "--ignore-eof", "--ignore-term");
      const agents = { mock: ["sh", "-c", keep, "sh", ...scene.shape("kept"), ...agent] };
      const controller = await scene.controller({
        agents,
        probeAgent: "mock",
        eofGraceMs: 50,
        graceMs: 1000,
      });
      await end({ controller });

      const [lease] = await controller.listLeases();
      assert.deepEqual(
        [lease.state, lease.ending.cause, lease.ending.signal],
        ["closed", "closed", "SIGKILL"],
      );
      assert.deepEqual(
        scene.agentLog().filter((line) => line === "SIGTERM"),
        ["SIGTERM"],
      );
      assert.ok(await isRunning(await scene.grown()));
    });
  }

  test("a daemon that was kept during a one-shot turn lives", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    await say(controller.runtime, await oneShot(controller), runPrompt(scene.shape("kept")));
    assert.equal((await controller.listLeases())[0].state, "closed");
    assert.ok(await isRunning(await scene.grown()));
  });

  test("a daemon that was kept during a turn that timed out lives", async (t) => {
    const { scene, controller, handle, tell } = await open(t, ["--ignore-cancel"]);
    await tell(runPrompt(scene.shape("kept")));
    const daemon = await scene.grown();
    await controller.runtime.startTurn({
      handle,
      text: "hang",
      mode: "prompt",
      requestId: "1",
      timeoutMs: 300,
    }).result;
    await tell("a");
    assert.equal((await controller.listLeases())[0].state, "closed");
    assert.ok(await isRunning(daemon));
  });

  test("a wrapper that is killed in its teardown is not followed by a second SIGTERM", async (t) => {
    const options = { eofGraceMs: 0, graceMs: 3000 };
    const { scene, controller, handle } = await open(t, ["--ignore-eof", "--ignore-term"], options);
    const [lease] = await controller.listLeases();
    const closing = controller.closeSession({ handle });
    await until("it has had the first", () => scene.agentLog().includes("SIGTERM"));
    process.kill(lease.rootPid, "SIGKILL");
    await closing;
    assert.deepEqual([scene.agentLog(), await scene.survivors()], [["SIGTERM"], []]);
  });
});
