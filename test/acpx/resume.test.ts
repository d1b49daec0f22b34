/** A failure to resume never costs a conversation that its agent still has. */
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { stopState } from "acpx-lifecycle";
import { openSession } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const internal = (details) => ({ code: -32603, message: "Internal error", data: { details } });
const NOT_FOUND = { code: -32002, message: "Resource not found" };

/** A conversation that has had one turn, and has no agent. `tell` leaves a file for the next. */
async function rested(t, flags = [], options = {}) {
  const parts = await openSession(t, flags);
  await parts.tell("a");
  await parts.controller.shutdown();
  const { scene, handle } = parts;
  const controller = await scene.controller({
    agents: { mock: scene.agent(...flags) },
    ...options,
  });
  const path = (name) => join(scene.treeFolder, name);
  return {
    ...{ scene, handle, controller },
    leave: (files) =>
      Object.entries(files).forEach(([name, error]) =>
        writeFileSync(path(name), JSON.stringify(error)),
      ),
    remove: (files) => Object.keys(files).forEach((name) => rmSync(path(name))),
    fail: async () => (await startTurn(controller.runtime, handle, "lost").result).error,
  };
}

describe(
  "a passing failure says its cause, and the conversation goes on",
  { ...UNIX, concurrency: 3 },
  () => {
    for (const { name, files, options, act, cause } of [
      {
        name: "no login",
        files: { "refuse-load": { code: -32000, message: "Authentication required" } },
        cause: /Authentication required/,
      },
      {
        name: "a bad config",
        files: { "refuse-load": internal("bad line 3") },
        cause: /Internal error: bad line 3/,
      },
      {
        name: "a bad token",
        files: { "refuse-load": internal("unknown session token") },
        cause: /token/,
      },
      {
        name: "another resource that is missing",
        files: { "refuse-load": { ...NOT_FOUND, data: { uri: "config.toml" } } },
        cause: /Resource not found/,
      },
      {
        name: "an engine that cannot start, and so finds no session",
        files: { "refuse-load": NOT_FOUND, "refuse-new": internal("the engine exited") },
        cause: /the engine exited/,
      },
      {
        name: "a time limit",
        files: { "mute-load": "" },
        options: { timeoutMs: 3000 },
        cause: /no ACP session in 3000 ms/,
      },
      {
        name: "an operator's stop",
        files: { "mute-load": "" },
        async act({ scene, handle }) {
          await until("it loads", () => scene.agentLog().includes("mute"));
          await stopState({
            stateDir: scene.stateDir,
            targets: [handle.sessionKey],
            stoppedBy: "ann",
          });
        },
        cause: /stopped by ann/,
      },
    ]) {
      test(name, async (t) => {
        const parts = await rested(t, [], options);
        const { scene, controller, handle } = parts;
        parts.leave(files);
        const [error] = await Promise.all([parts.fail(), act?.(parts)]);
        assert.match(error.message, cause);
        assert.notEqual(error.detailCode, "SESSION_RESUME_REQUIRED");
        assert.deepEqual(await scene.survivors(), []);

        parts.remove(files);
        await controller.shutdown();
        assert.equal(await say((await scene.controller()).runtime, handle, "b"), "a;b;");
        assert.ok(!scene.events.some(({ type }) => type === "archived"));
      });
    }

    test("in a control, where no cause has the code that a Gateway resets on", async (t) => {
      const { controller, handle, leave } = await rested(t);
      leave({ "refuse-load": internal("bad line 3") });
      const error = await controller.runtime
        .setMode({ handle, mode: "plan" })
        .catch((error) => error);
      assert.match(error.message, /bad line 3.*conversation is kept.*discardPersistentState/s);
      assert.doesNotMatch(inspect(error, { depth: null }), /SESSION_RESUME_REQUIRED/);
    });
  },
);

describe(
  "a conversation that its agent lacks is archived, and the error names the discard",
  { ...UNIX, concurrency: 3 },
  () => {
    for (const { name, answer, flags } of [
      { name: "as Claude says it", answer: NOT_FOUND },
      { name: "as Codex says it", answer: internal("no rollout found for thread id 1") },
      { name: "as Gemini says it", answer: internal('Invalid session identifier "1".') },
      { name: "in plain words", answer: { code: -32602, message: "Session 4f-1 not found" } },
      { name: "since it can load none", answer: {}, flags: ["--cannot-load"] },
    ]) {
      test(name, async (t) => {
        const { scene, controller, handle, leave, fail } = await rested(t, flags);
        leave({ "refuse-load": answer });
        for (const { message, detailCode, retryable } of [await fail(), await fail()]) {
          assert.match(message, /cannot be resumed.*discardPersistentState/);
          assert.deepEqual([detailCode, retryable], ["SESSION_RESUME_REQUIRED", false]);
        }
        const archives = scene.events.filter(({ type }) => type === "archived");
        assert.deepEqual(
          archives.map(({ path }) => readFileSync(path, "utf8").includes('"a;"')),
          [true],
        );

        await controller.closeSession({ handle, discardPersistentState: true });
        assert.equal(
          await say(controller.runtime, await controller.ensureSession(session()), "b"),
          "b;",
        );
      });
    }
  },
);

describe(
  "a session that was never prompted takes its first message",
  { ...UNIX, concurrency: 3 },
  () => {
    for (const flag of ["--store-late", "--cannot-load"]) {
      test(`after a close and a restart, on an agent with ${flag}`, async (t) => {
        const { scene, controller, handle } = await openSession(t, [flag]);
        await controller.closeSession({ handle });
        await controller.shutdown();

        const next = await scene.controller({ agents: { mock: scene.agent(flag) } });
        assert.equal(await say(next.runtime, handle, "a"), "a;");
        // Both still name it, though its agent has given it a new id.
        const plainHandle = { ...handle, runtimeSessionName: handle.sessionKey };
        assert.equal(await say(next.runtime, plainHandle, "b"), "a;b;");
        const again = await next.ensureSession(
          session(undefined, { resumeSessionId: handle.backendSessionId }),
        );
        assert.equal(await say(next.runtime, again, "c"), "a;b;c;");
      });
    }

    test("but one that was adopted is not taken for empty", async (t) => {
      const scene = createScene(t);
      const path = (name) => join(scene.treeFolder, name);
      writeFileSync(path("theirs"), "earlier;");
      const controller = await scene.controller();
      const handle = await controller.ensureSession(
        session(undefined, { resumeSessionId: "theirs" }),
      );
      await controller.closeSession({ handle });

      writeFileSync(path("refuse-load"), JSON.stringify(internal("busy")));
      assert.match(
        (await startTurn(controller.runtime, handle, "lost").result).error.message,
        /busy/,
      );
      rmSync(path("refuse-load"));
      assert.equal(await say(controller.runtime, handle, "a"), "earlier;a;");
    });
  },
);

describe("what the agent itself has chosen is kept", { ...UNIX, concurrency: 2 }, () => {
  for (const { name, before, settings } of [
    { name: "over its defaults", settings: { mode: "plan", model: "large" } },
    {
      name: "over what the host chose before",
      async before({ controller, handle }) {
        await controller.runtime.setMode({ handle, mode: "plan" });
        await controller.runtime.setModel({ handle, model: "large" });
      },
      settings: { mode: "ask", model: "small" },
    },
  ]) {
    test(`${name}, through a restart`, async (t) => {
      const parts = await openSession(t, ["--has-settings"]);
      const { scene, controller, handle, tell } = parts;
      await before?.(parts);
      await tell("switch");
      await controller.shutdown();

      const next = await scene.controller({ agents: { mock: scene.agent("--has-settings") } });
      assert.deepEqual(JSON.parse(await say(next.runtime, handle, "info")).settings, settings);
    });
  }
});

test("controls and a turn on a resting session share one launch", UNIX, async (t) => {
  const { controller, handle } = await rested(t, ["--has-settings"]);
  await controller.runtime.setMode({ handle, mode: "plan" });
  await assert.rejects(controller.runtime.setConfigOption({ handle, key: "nothing", value: "1" }));
  await controller.runtime.setModel({ handle, model: "large" });
  const { settings } = JSON.parse(await say(controller.runtime, handle, "info"));
  assert.deepEqual(settings, { mode: "plan", model: "large" });
  assert.equal((await controller.listLeases()).length, 2);
});

test("a stored model that no longer works can be replaced", UNIX, async (t) => {
  const { controller, handle, leave, fail } = await rested(t, ["--has-settings"]);
  await controller.runtime.setModel({ handle, model: "large" });
  await controller.closeSession({ handle });
  leave({ "refuse-large": internal("it was retired") });
  assert.match((await fail()).message, /retired/);
  await controller.runtime.setModel({ handle, model: "small" });
  assert.equal(await say(controller.runtime, handle, "b"), "a;b;");
});

test("time in which the host is frozen is not held against its agent", UNIX, async (t) => {
  const scene = createScene(t);
  const gate = join(scene.treeFolder, "gate");
  const script = 'until [ -e "$0" ]; do sleep 0.05; done; exec "$@"';
  const host = await scene.host({
    timeoutMs: 4000,
    agents: { mock: ["sh", "-c", script, gate, ...scene.agent()] },
  });
  const opening = host.call("ensureSession", session());
  await until("it is starting", async () => (await host.call("listLeases"))[0]?.adapterPid);

  process.kill(host.pid, "SIGSTOP");
  writeFileSync(gate, "");
  const frozenAt = Date.now();
  await until("the limit has passed", () => Date.now() - frozenAt > 4500);
  process.kill(host.pid, "SIGCONT");
  assert.equal(await host.call("say", await opening, "a"), "a;");
});
