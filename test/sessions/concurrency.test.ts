import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openSession as open } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const mute = (scene) => writeFileSync(join(scene.treeFolder, "mute"), "");

describe("concurrent calls on one key", UNIX, () => {
  test("ensures share one launch, and closes share one clean-up", async (t) => {
    const controller = await createScene(t).controller();
    const handles = await Promise.all([1, 2, 3, 4].map(() => controller.ensureSession(session())));
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
    await Promise.all(handles.map((handle) => controller.closeSession({ handle })));
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
  });

  test("an ensure beside a reconnecting turn does not disturb it", async (t) => {
    const { controller, handle, tell } = await open(t);
    await controller.closeSession({ handle });
    await controller.ensureSession(session());
    let reply;
    const turn = tell("a").then((text) => (reply = text));
    await until("the turn is done", () => controller.ensureSession(session()).then(() => reply));
    assert.equal(await turn, "a;");
  });

  test("a shutdown during launches leaves nothing", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const ensures = Promise.allSettled(
      [1, 2, 3, 4].map((n) => controller.ensureSession(session(`key-${n}`))),
    );
    await until("a lease exists", async () => (await controller.listLeases()).length > 0);
    await controller.shutdown();

    assert.deepEqual(await scene.survivors(), []);
    assert.ok((await controller.listLeases()).every(({ endedAt }) => endedAt));
    await ensures;
    await assert.rejects(controller.ensureSession(session()), /shut down/);
  });
});

describe("a close beside turns", UNIX, () => {
  for (const flags of [["--ignore-cancel"], ["--slow-cancel"], []]) {
    for (const discardPersistentState of [false, true]) {
      const how = `${flags[0] ?? "a polite agent"}${discardPersistentState ? ", with discard" : ""}`;
      test(`is not undone by a queued or a late turn, and the key reopens at once (${how})`, async (t) => {
        const { scene, controller, handle, hang } = await open(t, flags);
        const active = await hang();
        const queued = startTurn(controller.runtime, handle, "queued");
        const closing = controller.closeSession({ handle, discardPersistentState });
        await until("the agent has heard", () => scene.agentLog().includes("session/cancel"));
        const late = startTurn(controller.runtime, handle, "late");
        await closing;

        assert.equal((await controller.findSession(handle.sessionKey)).closed, true);
        assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
        assert.deepEqual(await scene.survivors(), []);
        const reopened = await controller.ensureSession(session());
        assert.equal(await say(controller.runtime, reopened, "a"), "a;");
        assert.notEqual((await active.result).status, "completed");
        for (const turn of [queued, late]) assert.equal((await turn.result).status, "cancelled");
      });
    }
  }

  test("stops a one-shot session that is reconnecting", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const handle = await controller.ensureSession(session("once", { mode: "oneshot" }));
    await say(controller.runtime, handle, "a");
    mute(scene);
    const turn = startTurn(controller.runtime, handle, "b");
    await until("it is reconnecting", () => scene.agentLog().includes("mute"));

    await controller.closeSession({ handle });
    assert.deepEqual(await scene.survivors(), []);
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed", "closed"]);
    assert.equal((await turn.result).status, "failed");
  });
});

describe("calls that overlap", UNIX, () => {
  test("a cancel reaches a turn that has only just been started", async (t) => {
    const { controller, handle, tell } = await open(t);
    const turn = startTurn(controller.runtime, handle, "hang");
    await controller.cancelTurn(handle);
    assert.equal((await turn.result).status, "cancelled");
    assert.equal(await tell("a"), "a;");
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });

  test("a discard that a shutdown overtakes still discards", async (t) => {
    const { scene, controller, handle, tell } = await open(t);
    await tell("a");
    await Promise.all([
      controller.closeSession({ handle, discardPersistentState: true }),
      controller.shutdown(),
    ]);
    const next = await scene.controller();
    assert.equal(await say(next.runtime, await next.ensureSession(session()), "b"), "b;");
  });

  test("an ensure that has timed out launches nothing afterwards", async (t) => {
    const scene = createScene(t);
    const gate = Promise.withResolvers();
    const controller = await scene.controller({
      startupTimeoutMs: 500,
      processLifecycle: { onBeforeSpawn: () => gate.promise },
    });
    await assert.rejects(controller.ensureSession(session()), /no ACP session in 500 ms/);
    gate.resolve();
    // ACPX takes the ensures of one key in turn, so this one ends after the first.
    const stranger = session(undefined, { cwd: join(scene.folder, "missing") });
    await until("ACPX has given up", () =>
      controller.ensureSession(stranger).catch(({ message }) => /did not start/.test(message)),
    );
    assert.deepEqual(await scene.survivors(), []);
    assert.deepEqual(await controller.listSessions(), []);
    assert.ok((await controller.listLeases()).every(({ rootPid }) => rootPid === 0));
  });

  test("a reconnect that never opens its session is stopped at the start-up limit", async (t) => {
    const { scene, controller, handle } = await open(t);
    await controller.shutdown();
    mute(scene);
    const next = await scene.controller({ startupTimeoutMs: 1000 });
    assert.equal((await startTurn(next.runtime, handle, "a").result).status, "failed");
    await scene.cleared();
  });
});

test("runTurn ends with its result, as ACPX's own does", UNIX, async (t) => {
  const { controller, handle } = await open(t);
  const lastEventOf = async (text) =>
    (
      await Array.fromAsync(
        controller.runtime.runTurn({ handle, text, mode: "prompt", requestId: text }),
      )
    ).at(-1);
  assert.deepEqual(await lastEventOf("a"), { type: "done", stopReason: "end_turn" });
  const { type, message } = await lastEventOf("crash");
  assert.equal(type, "error");
  assert.match(message, /disconnected|exited|closed/);
});
