/** Every call has a limit and can be aborted, also while it waits. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openSession as open } from "../support/open-session.ts";
import { say, session, startTurn, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const FOREVER = { startupTimeoutMs: 600_000 };
const heard = (scene, line) =>
  until(`the agent logs "${line}"`, () => scene.agentLog().includes(line));

describe("a control that is never answered", { ...UNIX, concurrency: 3 }, () => {
  test("fails at its limit, and the agent goes on", async (t) => {
    const { controller, handle } = await open(t, ["--has-settings", "--auto"], {
      ...FOREVER,
      timeoutMs: 300,
    });
    const { runtime } = controller;
    await assert.rejects(runtime.setMode({ handle, mode: "silent" }), { code: "TIMEOUT" });
    await assert.rejects(runtime.setConfigOption({ handle, key: "mode", value: "silent" }), {
      code: "TIMEOUT",
    });
    assert.equal((await controller.findSession(handle.sessionKey)).busy, false);
    assert.equal(
      (await startTurn(runtime, handle, "a", { timeoutMs: 0 }).result).status,
      "completed",
    );
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });

  test("leaves the calls behind it their own limit, cancel and signal", async (t) => {
    const { scene, controller, handle, tell } = await open(t, [], FOREVER);
    const [{ runtime }, first, second] = [controller, new AbortController(), new AbortController()];
    const isReasonOf =
      ({ signal }) =>
      (error) =>
        error === signal.reason;
    const silent = runtime.setMode({ handle, mode: "silent", signal: first.signal });
    await heard(scene, "silent");

    assert.equal(
      (await startTurn(runtime, handle, "x", { timeoutMs: 50 }).result).error.code,
      "TIMEOUT",
    );
    const cancelled = startTurn(runtime, handle, "y");
    await controller.cancelTurn(handle);
    assert.equal((await cancelled.result).status, "cancelled");
    const queued = runtime.setMode({ handle, mode: "plan", signal: second.signal });
    second.abort();
    await assert.rejects(queued, isReasonOf(second));
    first.abort();
    await assert.rejects(silent, isReasonOf(first));
    assert.equal(await tell("a"), "a;");
  });

  test("does not hold up the end of the turn beside it", async (t) => {
    const { scene, controller, handle, hang } = await open(t, [], FOREVER);
    const turn = await hang();
    const silent = assert.rejects(controller.runtime.setMode({ handle, mode: "silent" }), /closed/);
    await heard(scene, "silent");
    await turn.cancel();
    assert.equal((await turn.result).status, "cancelled");
    await controller.closeSession({ handle });
    await silent;
  });
});

describe("a launch that hangs", { ...UNIX, concurrency: 3 }, () => {
  for (const discardPersistentState of [false, true]) {
    test(`for another folder holds up no close (discard: ${discardPersistentState})`, async (t) => {
      const { scene, controller, handle } = await open(t, [], FOREVER);
      writeFileSync(join(scene.treeFolder, "mute"), "");
      const elsewhere = controller.ensureSession(session(undefined, { cwd: scene.treeFolder }));
      const failed = assert.rejects(elsewhere, /closed meanwhile/);
      await heard(scene, "mute");
      await controller.closeSession({ handle, discardPersistentState });
      await failed;
      assert.deepEqual(await scene.survivors(), []);
      assert.equal((await controller.findSession(handle.sessionKey)).closed, true);
    });
  }

  test("leaves its turn a limit and a cancel, which end no process", async (t) => {
    let gate = undefined;
    const reached = Promise.withResolvers();
    const processLifecycle = { onSpawned: () => gate && (reached.resolve(), gate.promise) };
    const { controller, handle } = await open(t, [], { ...FOREVER, processLifecycle });
    await controller.closeSession({ handle });
    gate = Promise.withResolvers();
    const cancelled = startTurn(controller.runtime, handle, "x");
    await reached.promise;
    await cancelled.cancel();
    assert.equal((await cancelled.result).status, "cancelled");
    assert.equal(
      (await startTurn(controller.runtime, handle, "y", { timeoutMs: 50 }).result).error.code,
      "TIMEOUT",
    );

    gate.resolve();
    assert.equal(await say(controller.runtime, handle, "a"), "a;");
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed", "open"]);
  });
});
