/** No second agent starts on a conversation while the first lives. */
import assert from "node:assert/strict";
import { chmodSync, copyFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { openSession } from "../support/open-session.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session, startTurn, statesOf } from "../support/sessions.ts";
import { AS_USER, IS_ROOT, LINUX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const outcomesOf = ({ trees }) => trees.map(({ outcome }) => outcome);

describe("two controllers on one state directory", { ...UNIX, concurrency: 2 }, () => {
  test("the second is refused by the first's name, until that has closed the session", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t);
    await tell("a");
    const second = await scene.host();
    const inUse = new RegExp(`in use by another host \\(pid ${process.pid},`);

    await assert.rejects(second.call("ensureSession", session()), inUse);
    await assert.rejects(
      second.call("ensureSession", session(undefined, { cwd: scene.treeFolder })),
      inUse,
    );
    await assert.rejects(second.call("say", handle, "x"), inUse);
    await assert.rejects(second.call("setMode", { handle, mode: "plan" }), inUse);
    assert.match(
      (await second.call("closeSession", { handle, discardPersistentState: true })).problem,
      inUse,
    );
    assert.equal((await controller.findSession(handle.sessionKey)).messageCount, 2);

    await controller.closeSession({ handle });
    assert.equal(await second.call("say", handle, "b"), "a;b;");
  });

  test("of two that open a key at the same moment, exactly one does", async (t) => {
    const scene = createScene(t);
    const controllers = [await scene.controller(), await scene.controller()];
    for (const key of ["a", "b", "c", "d"]) {
      const opens = await Promise.allSettled(
        controllers.map((each) => each.ensureSession(session(key))),
      );
      const refusals = opens.flatMap(({ reason }) => reason?.message ?? []);
      assert.deepEqual(
        refusals.map((message) => /in use by another host/.test(message)),
        [true],
      );
    }
  });

  /** The second host's launch stops in its hook, or for want of room, while the first does `act`. */
  async function overtake(t, where, call, act) {
    const { scene, controller, handle, tell } = await openSession(t);
    await tell("a");
    await controller.closeSession({ handle });
    const [reached, gate] = [Promise.withResolvers(), Promise.withResolvers()];
    let hook = () => {};
    const second = await scene.controller({
      maxLiveSessions: 1,
      processLifecycle: { onBeforeSpawn: () => hook() },
    });
    if (where === "for room") {
      const turn = startTurn(second.runtime, await second.ensureSession(session("busy")), "hang");
      await turn.promptStarted;
      void gate.promise.then(() => turn.cancel());
    }
    hook = () => (reached.resolve(), where === "in a hook" && gate.promise);
    const waiting = call(second, handle).catch((error) => error);
    await reached.promise;
    await controller.closeSession({ handle: await act(controller, scene) });
    gate.resolve();
    const result = await waiting;
    const historyOf = (key) =>
      second.sessionsFor({ requesterSessionKey: key, visibility: "self" }).history(key);
    const typed = async (key = handle.sessionKey) =>
      (await historyOf(key)).filter(({ role }) => role === "user").map(({ text }) => text);
    return { result, typed };
  }
  const talk = async (controller, input) => {
    const handle = await controller.ensureSession(input);
    await say(controller.runtime, handle, "b");
    return handle;
  };
  const turn = ({ runtime }, handle) => say(runtime, handle, "c");

  for (const where of ["for room", "in a hook"]) {
    test(`a turn that waits ${where} keeps the turn that the other ran meanwhile`, async (t) => {
      const { result, typed } = await overtake(t, where, turn, (first) => talk(first, session()));
      assert.deepEqual([result, await typed()], ["a;b;c;", ["a", "b", "c"]]);
    });
  }

  test("a turn that waits leaves the conversation that the other began meanwhile", async (t) => {
    const { result, typed } = await overtake(t, "for room", turn, (first, { treeFolder }) =>
      talk(first, session(undefined, { cwd: treeFolder })),
    );
    assert.match(result.message, /discarded or replaced/);
    assert.deepEqual(await typed(), ["b"]);
  });

  test("an ensure that waits goes on with the conversation that the other began meanwhile", async (t) => {
    const ensure = (second) => second.ensureSession(session("new"));
    const { result, typed } = await overtake(t, "for room", ensure, (first) =>
      talk(first, session("new")),
    );
    assert.deepEqual([result.sessionKey, await typed("new")], ["new", ["b"]]);
  });

  test("the second waits for an agent that the first is stopping", async (t) => {
    const flags = ["--slow-save", "--log-eof"];
    const { scene, controller, handle, tell } = await openSession(t, flags, {
      eofGraceMs: 600_000,
    });
    await tell("a");
    const second = await scene.controller({ eofGraceMs: 600_000 });
    void controller.shutdown();
    await until("it is saving", () => scene.agentLog().includes("input ended"));

    assert.equal((await startTurn(second.runtime, handle, "b").result).status, "completed");
    const [before, after] = await second.listLeases();
    assert.ok(before.endedAt <= after.startedAt);
    assert.equal(await say(second.runtime, handle, "c"), "a;b;c;");
  });
});

describe(
  "a tree that cannot be stopped",
  { skip: LINUX.skip || (!IS_ROOT && "needs a second user"), concurrency: 2 },
  () => {
    /** Like any ordinary user's, this host cannot signal another user's process. */
    const startHost = (scene, options) =>
      scene.host({ eofGraceMs: 0, ...options }, { prefix: ["setpriv", "--bounding-set=-kill"] });

    test("is reported at each close, and by the next controller, and its agent gets no successor", async (t) => {
      const scene = createScene(t);
      const [node, script] = ["node", "agent.mjs"].map((name) => join(scene.treeFolder, name));
      for (const folder of [dirname(scene.treeFolder), scene.treeFolder]) chmodSync(folder, 0o777);
      copyFileSync(process.execPath, node);
      copyFileSync(fixture("agent.mjs"), script);
      const host = await startHost(scene, {
        agents: { mock: [...AS_USER, node, script, scene.treeFolder, "--ignore-eof"] },
      });
      const handle = await host.call("ensureSession", session());
      await host.call("say", handle, "a");
      const [{ adapterPid }] = await host.call("listLeases");
      const survives = new RegExp(`last agent .*pid ${adapterPid}.* could not be stopped`);

      for (let count = 0; count < 2; count++) {
        assert.deepEqual(
          outcomesOf(await host.call("closeSession", { handle, reason: "enough" })),
          ["incomplete"],
        );
      }
      await assert.rejects(host.call("say", handle, "x"), survives);
      await host.call("reload");
      assert.deepEqual(outcomesOf(await host.call("reapStartupOrphans")), ["incomplete"]);
      await assert.rejects(
        host.call("say", await host.call("ensureSession", session()), "x"),
        survives,
      );

      process.kill(adapterPid, "SIGKILL");
      assert.equal(await host.call("say", handle, "b"), "a;b;");
      const leases = await host.call("listLeases");
      assert.deepEqual(
        leases.map(({ ending }) => ending?.reason),
        ["enough", undefined],
      );
      process.kill(leases[1].adapterPid, "SIGKILL");
    });

    test("holds up no conversation if only a helper is left, and a later close clears that", async (t) => {
      const scene = createScene(t);
      const host = await startHost(scene);
      const handle = await host.call("ensureSession", session());
      await host.call("say", handle, "a");
      const helper = Number(
        await host.call(
          "say",
          handle,
          runPrompt([...AS_USER, "perl", "-e", "sleep 120", scene.treeFolder]),
        ),
      );
      assert.deepEqual(outcomesOf(await host.call("closeSession", { handle })), ["incomplete"]);
      assert.equal(await host.call("say", handle, "b"), "a;b;");

      process.kill(helper, "SIGKILL");
      await until("it is gone", async () => !(await isRunning(helper)));
      assert.deepEqual(outcomesOf(await host.call("closeSession", { handle })), [
        "stopped",
        "stopped",
      ]);
      assert.deepEqual(statesOf(await host.call("listLeases")), ["closed", "closed"]);
    });
  },
);
