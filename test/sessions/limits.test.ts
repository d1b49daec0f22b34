import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspectState } from "acpx-lifecycle";
import { execa } from "execa";
import { openSession as open } from "../support/open-session.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn, statesOf, terminalPrompt } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const MIB = 1024 * 1024;
const TERMINALS = { terminal: true, permissionMode: "approve-all" };
const causesOf = async (controller) =>
  (await controller.listLeases()).map(({ ending }) => ending?.cause);
const ended = (controller, cause) =>
  until(`a lease has ended as ${cause}`, async () => (await causesOf(controller)).includes(cause));

/** Opens a session and waits until it has been released, so the limit has had its chance at the others. */
async function letIdleTimeoutPass(controller, agent = "mock") {
  await controller.ensureSession(session("clock", { agent }));
  await until("another session has been released", async () =>
    (await controller.listLeases()).some(
      ({ sessionKey, ending }) => sessionKey === "clock" && ending,
    ),
  );
}

describe("idleTimeoutMs", { ...UNIX, concurrency: 3 }, () => {
  test("releases a tree gently, and the next turn resumes with its model and mode", async (t) => {
    const flags = ["--has-settings", "--slow-save"];
    const { scene, controller, handle, tell } = await open(t, flags, { eofGraceMs: 600_000 });
    await tell("a");
    await controller.runtime.setMode({ handle, mode: "plan" });
    await controller.runtime.setModel({ handle, model: "large" });
    await controller.configure({ idleTimeoutMs: 50 });
    await ended(controller, "idle");

    assert.deepEqual([scene.agentLog(), await scene.survivors()], [["saved"], []]);
    assert.equal((await controller.findSession(handle.sessionKey)).closed, false);
    await controller.configure({ idleTimeoutMs: undefined });
    assert.equal(await tell("b"), "a;b;");
    assert.deepEqual(JSON.parse(await tell("info")).settings, { mode: "plan", model: "large" });
  });

  test("restores the mode that the agent chose, if that came after the host's", async (t) => {
    const { controller, handle, tell } = await open(t, ["--has-settings"]);
    await controller.runtime.setMode({ handle, mode: "plan" });
    await tell("leave plan");
    await controller.configure({ idleTimeoutMs: 1 });
    await ended(controller, "idle");
    assert.equal(JSON.parse(await tell("info")).settings.mode, "ask");
  });

  test("a turn that arrives during the release waits, and succeeds", async (t) => {
    const options = { eofGraceMs: 600_000 };
    const { scene, controller, tell } = await open(t, ["--slow-save", "--log-eof"], options);
    await tell("a");
    await controller.configure({ idleTimeoutMs: 1 });
    await until("it is being released", () => scene.agentLog().includes("input ended"));
    assert.equal(await tell("b"), "a;b;");
    const [first, second] = await controller.listLeases();
    assert.ok(first.endedAt <= second.startedAt);
  });

  test("leaves a session that is in a turn, or has a running terminal", async (t) => {
    const { scene, controller, hang } = await open(t, [], TERMINALS);
    await hang();
    const other = await controller.ensureSession(session("terminal"));
    await say(controller.runtime, other, terminalPrompt(scene.shape("polite")));
    await controller.configure({ idleTimeoutMs: 1 });
    await letIdleTimeoutPass(controller);
    assert.deepEqual(await causesOf(controller), [undefined, undefined, undefined, "idle"]);

    process.kill(await scene.grown());
    await until(
      "the terminal's session is released",
      async () => (await causesOf(controller))[1] === "idle",
    );
  });

  test("never releases an agent that cannot resume, and says so once", async (t) => {
    const scene = createScene(t);
    const agents = { mock: scene.agent("--cannot-load"), other: scene.agent() };
    const controller = await scene.controller({ agents, idleTimeoutMs: 1 });
    const handle = await controller.ensureSession(session());
    await say(controller.runtime, handle, "a");
    await letIdleTimeoutPass(controller, "other");

    assert.equal(await say(controller.runtime, handle, "b"), "a;b;");
    const refusals = scene.events.filter(({ type }) => type === "refused");
    assert.deepEqual(
      refusals.map(({ sessionKey }) => sessionKey),
      [handle.sessionKey],
    );
    assert.match(refusals[0].reason, /cannot load or resume/);
  });

  test("a session that its agent had not yet stored still takes its first turn", async (t) => {
    const { controller, handle, tell } = await open(t, ["--store-late"], { idleTimeoutMs: 1 });
    await ended(controller, "idle");
    await controller.runtime.setMode({ handle, mode: "plan" });
    assert.equal(await tell("a"), "a;");
    assert.equal(await tell("b"), "a;b;");
  });

  test("beyond 2³¹ ms does not fire at once", async (t) => {
    const { controller, tell } = await open(t, [], { idleTimeoutMs: 2 ** 31 + 1 });
    await tell("a");
    await tell("b");
    assert.deepEqual(await causesOf(controller), [undefined]);
  });

  test("no limit's timer keeps a host alive", async (t) => {
    const scene = createScene(t);
    const limits = { idleTimeoutMs: 1e9, maxLiveSessions: 1, maxMemoryBytes: 1e12 };
    const script = `
      const { createLifecycleController } = await import("acpx-lifecycle");
      const controller = await createLifecycleController(JSON.parse(process.env.OPTIONS));
      const handle = await controller.ensureSession({ sessionKey: "key", agent: "mock", mode: "persistent" });
      await controller.closeSession({ handle });`;
    const env = { OPTIONS: JSON.stringify(scene.options(limits)) };
    assert.equal(
      (await execa(process.execPath, ["-e", script], { env, timeout: 60_000 })).exitCode,
      0,
    );
  });
});

describe("maxLiveSessions", { ...UNIX, concurrency: 3 }, () => {
  test("releases the least recently used idle tree, whose conversation resumes", async (t) => {
    const controller = await createScene(t).controller({ maxLiveSessions: 2 });
    const [a, b] = [
      await controller.ensureSession(session("a")),
      await controller.ensureSession(session("b")),
    ];
    await say(controller.runtime, b, "first");
    await say(controller.runtime, a, "second");
    await controller.ensureSession(session("c"));

    assert.deepEqual(await causesOf(controller), [undefined, "evicted", undefined]);
    assert.equal(await say(controller.runtime, b, "again"), "first;again;");
    assert.deepEqual(await causesOf(controller), ["evicted", "evicted", undefined, undefined]);
  });

  test("is never exceeded by launches at once", async (t) => {
    let [live, most] = [0, 0];
    const onEvent = ({ type }) =>
      (most = Math.max(most, (live += { opened: 1, finished: -1 }[type] ?? 0)));
    const controller = await createScene(t).controller({ maxLiveSessions: 2, onEvent });
    const keys = ["a", "b", "c", "d", "e"];
    const replies = keys.map(async (key) =>
      say(controller.runtime, await controller.ensureSession(session(key)), key),
    );
    assert.deepEqual(
      await Promise.all(replies),
      keys.map((key) => `${key};`),
    );
    assert.equal(most, 2);
  });

  test("makes a launch wait for a busy session, and fail by naming the cap", async (t) => {
    const { controller, handle, hang } = await open(t, [], {
      maxLiveSessions: 1,
      startupTimeoutMs: 5000,
    });
    const turn = await hang();
    await assert.rejects(
      controller.ensureSession(session("second")),
      /maxLiveSessions is 1, and no live session could be released in time/,
    );
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);

    const waiting = controller.ensureSession(session("second"));
    await controller.cancelTurn(handle);
    assert.equal((await turn.result).status, "cancelled");
    await waiting;
    assert.deepEqual(await causesOf(controller), ["evicted", undefined]);
  });

  test("names the cap though ACPX's own time limit runs out first", async (t) => {
    const { controller, handle } = await open(t, [], { maxLiveSessions: 1, timeoutMs: 5000 });
    const input = { handle, text: "hang", mode: "prompt", requestId: "1", timeoutMs: 600_000 };
    await controller.runtime.startTurn(input).promptStarted;
    await assert.rejects(controller.ensureSession(session("second")), /maxLiveSessions is 1/);
  });

  test("waits beyond the start-up limit for a tree that is on its way out", async (t) => {
    const options = { maxLiveSessions: 1, startupTimeoutMs: 5000, eofGraceMs: 5500 };
    const { controller } = await open(t, ["--ignore-eof"], options);
    await controller.ensureSession(session("second"));
    const [first, second] = await controller.listLeases();
    process.kill(second.adapterPid);

    // Its exit on SIGTERM shows that it used up eofGraceMs, which is longer than the start-up limit.
    assert.deepEqual([first.ending.cause, first.ending.exitCode], ["evicted", 143]);
    assert.ok(first.endedAt <= second.startedAt, "the second started while the first still ran");
  });

  test("a turn that waits for room can be cancelled, and a raised cap lets one in", async (t) => {
    let launches = 0;
    const { controller, handle } = await open(t, [], {
      processLifecycle: { onBeforeSpawn: () => void launches++ },
      maxLiveSessions: 1,
      startupTimeoutMs: 600_000,
    });
    const busy = await controller.ensureSession(session("busy"));
    await startTurn(controller.runtime, busy, "hang").promptStarted;
    const cancelled = startTurn(controller.runtime, handle, "a");
    await until("it waits", () => launches === 3);
    await controller.cancelTurn(handle);
    assert.equal((await cancelled.result).status, "cancelled");

    const reply = say(controller.runtime, handle, "b");
    await controller.configure({ maxLiveSessions: 2 });
    assert.equal(await reply, "b;");
  });

  test("evicts nothing for a launch that cannot start, or is not needed", async (t) => {
    const scene = createScene(t);
    const agents = {
      mock: scene.agent("--can-close"),
      vetoed: ["true"],
      text: [fixture("agent.mjs")],
    };
    const onBeforeSpawn = ({ command }) => assert.notEqual(command, "true");
    const controller = await scene.controller({
      agents,
      maxLiveSessions: 1,
      processLifecycle: { onBeforeSpawn },
    });
    const resting = await controller.ensureSession(session("resting"));
    await controller.closeSession({ handle: resting });
    await controller.ensureSession(session("healthy"));

    for (const [more, error] of [
      [{ agent: "no-such-agent" }, /was not found/],
      [{ agent: "text" }, /cannot be run/],
      [{ agent: "vetoed" }, assert.AssertionError],
      [{ cwd: "/no/such" }, /is not a folder/],
    ]) {
      await assert.rejects(controller.ensureSession(session("new", more)), error);
    }
    const aborted = startTurn(controller.runtime, resting, "a", { signal: AbortSignal.abort() });
    assert.equal((await aborted.result).status, "cancelled");
    await controller.closeSession({ handle: resting, discardPersistentState: true });
    await assert.rejects(say(controller.runtime, resting, "a"), /was discarded/);
    assert.deepEqual(await causesOf(controller), ["closed", undefined]);
  });

  test("evicts no agent that cannot resume, and a failed launch takes no room", async (t) => {
    const scene = createScene(t);
    const agents = {
      mock: scene.agent(),
      fragile: scene.agent("--cannot-load"),
      missing: ["no-such-agent"],
    };
    const controller = await scene.controller({ agents, maxLiveSessions: 2 });
    await assert.rejects(controller.ensureSession(session("missing", { agent: "missing" })));
    await controller.ensureSession(session("fragile", { agent: "fragile" }));
    for (const key of ["a", "b"]) await controller.ensureSession(session(key));
    assert.deepEqual(await causesOf(controller), [
      "failed-to-start",
      undefined,
      "evicted",
      undefined,
    ]);
  });
});

test(
  "rows and inspectState give a live tree's usage, and say whether it is busy",
  UNIX,
  async (t) => {
    const { scene, controller, handle, hang } = await open(t);
    async function views() {
      const { sessions, trees } = await inspectState({ stateDir: scene.stateDir });
      return [
        sessions[0],
        trees[0],
        ...(await controller.listSessions()),
        await controller.findSession(handle.sessionKey),
      ];
    }
    const turn = await hang();
    for (const { busy, idleSince, processCount, memoryBytes, cpuMs } of await views()) {
      assert.deepEqual([busy, idleSince, processCount], [true, undefined, 2]);
      assert.ok(memoryBytes > 5 * MIB && cpuMs >= 0);
    }

    const before = Date.now();
    await controller.cancelTurn(handle);
    await turn.result;
    for (const { busy, idleSince } of await views())
      assert.ok(busy === false && idleSince >= before);

    await controller.closeSession({ handle });
    const { busy, memoryBytes } = await controller.findSession(handle.sessionKey);
    assert.deepEqual([busy, memoryBytes], [undefined, undefined]);
  },
);
