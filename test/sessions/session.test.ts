import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { plainAcpx } from "../fixtures/plain-acpx.mjs";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { openSession as open } from "../support/open-session.ts";
import { runPrompt, say, session, startTurn, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const recordOf = ({ stateDir }, key = "agent:main:acp:one") =>
  JSON.parse(readFileSync(join(stateDir, "sessions", `${encodeURIComponent(key)}.json`), "utf8"));

describe("cancel keeps the pid and the lease, and signals nothing", UNIX, () => {
  for (const { name, flags, status, isReplaced } of [
    { name: "obeys", flags: [], status: "cancelled" },
    { name: "answers with an error", flags: ["--fail-cancel"], status: "failed" },
    { name: "ignores it", flags: ["--ignore-cancel"], status: "cancelled", isReplaced: true },
  ]) {
    test(`when the agent ${name}`, async (t) => {
      const { scene, controller, handle, hang, tell } = await open(t, flags);
      const [before] = await controller.listLeases();
      const turn = await hang();

      await controller.cancelTurn(handle);
      await until("the agent has heard", () => scene.agentLog().includes("session/cancel"));

      assert.equal((await turn.result).status, status);
      if (!isReplaced) assert.equal(JSON.parse(await tell("info")).pid, before.adapterPid);
      assert.ok(await isRunning(before.adapterPid));
      assert.deepEqual(await controller.listLeases(), [before]);
      assert.deepEqual(scene.agentLog(), ["hanging", "session/cancel"]);
    });
  }
});

describe("a turn that runs out of time is cancelled", { ...UNIX, concurrency: 2 }, () => {
  test("and an agent that obeys lives on", async (t) => {
    const { scene, controller, handle, tell } = await open(t);
    const { error } = await startTurn(controller.runtime, handle, "hang", { timeoutMs: 300 })
      .result;
    assert.deepEqual([error.code, error.message], ["TIMEOUT", "Timed out after 300ms"]);
    assert.deepEqual(scene.agentLog(), ["hanging", "session/cancel"]);
    assert.equal(await tell("a"), "a;");
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });

  test("and one that ignores that is replaced at the next call", async (t) => {
    const { scene, controller, handle } = await open(t, ["--ignore-cancel"], {
      timeoutMs: 300,
      startupTimeoutMs: 60_000,
    });
    assert.equal(
      (await startTurn(controller.runtime, handle, "hang").result).error.code,
      "TIMEOUT",
    );
    assert.deepEqual(scene.agentLog(), ["hanging", "session/cancel"]);
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
    await startTurn(controller.runtime, handle, "a", { timeoutMs: 0 }).result;
    assert.match((await controller.listLeases())[0].ending.reason, /not answered its last prompt/);
  });
});

describe("close", UNIX, () => {
  test("lets the adapter save for 900 ms after its input ends, and sends no signal", async (t) => {
    const { scene, controller, handle } = await open(t, ["--slow-save"], { eofGraceMs: 600_000 });
    const { trees } = await controller.closeSession({ handle });

    assert.deepEqual(scene.agentLog(), ["saved"]);
    assert.deepEqual(
      trees.map(({ outcome, stopped }) => [outcome, stopped.length]),
      [["stopped", 2]],
    );
    assert.deepEqual(
      scene.events.map(({ type }) => type),
      ["opened", "finished"],
    );
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
    assert.equal(recordOf(scene).closed, true);
  });

  test("sends one TERM once that bound has passed, and says why", async (t) => {
    const { scene, controller, handle } = await open(t, ["--ignore-eof", "--ignore-term"], {
      eofGraceMs: 50,
      graceMs: 1000,
    });
    const [lease] = await controller.listLeases();
    await controller.runtime.close({ handle, reason: "the user left" });

    assert.deepEqual(scene.agentLog(), ["SIGTERM"]);
    const { process, signal, reason } = scene.events.find(({ type }) => type === "signalled");
    assert.deepEqual([process.pid, signal, reason], [lease.rootPid, "SIGTERM", "the user left"]);
  });

  test("ends a turn that ignores cancel", async (t) => {
    const { scene, controller, handle, hang } = await open(t, ["--ignore-cancel", "--ignore-eof"], {
      eofGraceMs: 50,
    });
    const turn = await hang();
    await controller.closeSession({ handle });

    assert.deepEqual(await scene.survivors(), []);
    assert.equal((await turn.result).status, "failed");
    assert.equal(recordOf(scene).closed, true);
  });

  test("clears a tree whose wrapper is stopped", async (t) => {
    const { scene, controller, handle, tell } = await open(t, ["--ignore-eof"], { eofGraceMs: 50 });
    await tell(runPrompt(scene.shape("daemon")));
    await scene.grown();
    process.kill((await controller.listLeases())[0].rootPid, "SIGSTOP");
    await controller.closeSession({ handle });
    assert.deepEqual(await scene.survivors(), []);
  });

  for (const { name, flags, told } of [
    { name: "has no session/close", flags: [], told: [] },
    { name: "has session/close", flags: ["--can-close"], told: ["session/close"] },
    {
      name: "never answers session/close",
      flags: ["--can-close", "--hang-on-close"],
      told: ["session/close"],
    },
  ]) {
    test(`with discard, on an agent that ${name}, ends the tree and the conversation`, async (t) => {
      const { scene, controller, handle, tell } = await open(t, flags);
      await tell("first");
      await tell(runPrompt(scene.shape("daemon")));
      await scene.grown();

      await controller.closeSession({ handle, discardPersistentState: true });

      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
      assert.deepEqual(
        scene.agentLog().filter((line) => line === "session/close"),
        told,
      );
      assert.equal(
        await say(controller.runtime, await controller.ensureSession(session()), "second"),
        "second;",
      );
    });
  }

  test("with discard, on an idle session, leases the adapter that ACPX starts for it", async (t) => {
    const { scene, controller, handle } = await open(t, ["--can-close"]);
    await controller.closeSession({ handle });
    await controller.closeSession({ handle, discardPersistentState: true });
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed", "closed"]);
    assert.ok(scene.agentLog().includes("session/close"));
  });

  test("of one one-shot run leaves another under the same key", async (t) => {
    const controller = await createScene(t).controller();
    const first = await controller.ensureSession(session("runs", { mode: "oneshot" }));
    const second = await controller.ensureSession(
      session("runs", { mode: "oneshot", sessionOptions: { maxTurns: 1 } }),
    );
    await controller.closeSession({ handle: first });
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed", "open"]);
    assert.equal(await say(controller.runtime, second, "a"), "a;");
  });

  test("after a shutdown spares the successor", async (t) => {
    const { scene, controller, handle } = await open(t);
    await controller.shutdown();
    const successor = await scene.controller();
    await say(successor.runtime, await successor.ensureSession(session()), "a");

    await controller.closeSession({ handle, discardPersistentState: true });

    assert.deepEqual(statesOf(await successor.listLeases()), ["closed", "open"]);
    assert.equal(await say(successor.runtime, handle, "b"), "a;b;");
  });
});

describe("a conversation", UNIX, () => {
  test("resumes under a new lease after its adapter crashes", async (t) => {
    const { controller, handle, tell } = await open(t);
    await tell("a");
    assert.equal((await startTurn(controller.runtime, handle, "crash").result).status, "failed");

    assert.equal(await tell("b"), "a;b;");
    const leases = await controller.listLeases();
    assert.deepEqual(statesOf(leases), ["lost", "open"]);
    assert.equal((await controller.listSessions())[0].leaseId, leases[1].leaseId);
  });

  test("resumes after the package has moved, and its old place is gone", async (t) => {
    const scene = createScene(t);
    const place = join(scene.folder, "old-place");
    for (const part of ["dist", "package.json"])
      cpSync(inPackage(part), join(place, part), { recursive: true });
    symlinkSync(inPackage("node_modules"), join(place, "node_modules"));
    const { createLifecycleController } = await import(
      pathToFileURL(join(place, "dist/controller/index.js")).href
    );
    const old = await createLifecycleController(scene.options());
    rmSync(place, { recursive: true });
    await say(old.runtime, await old.ensureSession(session()), "a");
    await old.shutdown();

    const moved = await scene.controller();
    assert.equal(await say(moved.runtime, await moved.ensureSession(session()), "b"), "a;b;");
  });

  test("goes from plain ACPX to the controller and back, with its messages", async (t) => {
    const scene = createScene(t);
    const plain = () => plainAcpx(scene.options()).runtime;
    const replies = [];
    for (const [text, create] of [
      ["a", plain],
      ["b", async () => (await scene.controller()).runtime],
      ["c", plain],
    ]) {
      const runtime = await create();
      replies.push(await say(runtime, await runtime.ensureSession(session()), text));
      await runtime.shutdown();
      assert.deepEqual(recordOf(scene).agent_argv, scene.agent());
    }
    assert.deepEqual(replies, ["a;", "a;b;", "a;b;c;"]);
    assert.equal(recordOf(scene).messages.length, 6);
  });

  test("stays in the older state directory where it is found", async (t) => {
    const { scene, controller, tell } = await open(t);
    await tell("a");
    await controller.shutdown();
    const newer = await scene.controller({
      stateDir: join(scene.folder, "newer"),
      olderStateDirs: [scene.stateDir],
    });
    assert.equal(await say(newer.runtime, await newer.ensureSession(session()), "b"), "a;b;");
    assert.equal(recordOf(scene).messages.length, 4);
  });

  test("is archived before another agent replaces it, and so is a damaged record", async (t) => {
    const { scene, controller, tell } = await open(t);
    await tell("precious");
    await controller.shutdown();
    writeFileSync(join(scene.stateDir, "sessions", "damaged.json"), '{"half a conversa');

    const changed = await scene.controller({
      agents: { mock: scene.agent(), other: scene.agent("--new") },
    });
    await changed.ensureSession(session(undefined, { agent: "other" }));
    await changed.ensureSession(session("damaged"));

    const [conversation, damaged] = scene.events
      .filter(({ type }) => type === "archived")
      .map(({ path }) => readFileSync(path, "utf8"));
    assert.equal(JSON.parse(conversation).messages[0].User.content[0].Text, "precious");
    assert.equal(damaged, '{"half a conversa');
    assert.equal(readdirSync(join(scene.stateDir, "archive")).length, 2);
  });
});

test("the ACP SDK's own example agent completes a turn", async (t) => {
  const example = inPackage("node_modules/@agentclientprotocol/sdk/dist/examples/agent.js");
  const controller = await createScene(t).controller({
    permissionMode: "approve-all",
    agents: { mock: [process.execPath, example] },
  });
  const handle = await controller.ensureSession(session());
  assert.match(await say(controller.runtime, handle, "hello"), /I'll help you with that/);
  await controller.closeSession({ handle });
  assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
});
