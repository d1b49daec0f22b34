/** Only a request replaces a conversation, and a handle names one. */
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { plainAcpx } from "../fixtures/plain-acpx.mjs";
import { openSession as open } from "../support/open-session.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";

const MANY = { ...UNIX, concurrency: 3 };
const archivesOf = ({ events }) =>
  events.filter(({ type }) => type === "archived").map(({ path }) => path);
const recordPath = ({ stateDir }, key = session().sessionKey) =>
  join(stateDir, "sessions", `${encodeURIComponent(key)}.json`);
const goOn = async (controller, more, text = "b") =>
  say(controller.runtime, await controller.ensureSession(session(undefined, more)), text);

describe("the same conversation resumes", MANY, () => {
  for (const [who, start] of Object.entries({
    we: (scene, options) => scene.controller(options),
    "plain ACPX": (scene, options) => plainAcpx(scene.options(options)),
  })) {
    test(`on its agent at a new path, if ${who} opened it, and then without us`, async (t) => {
      const scene = createScene(t);
      const [oldPath, newPath] = ["old.mjs", "a new one.mjs"].map((name) =>
        join(scene.folder, name),
      );
      const at = (path) => ({ agents: { mock: [process.execPath, path, scene.treeFolder] } });
      for (const path of [oldPath, newPath]) copyFileSync(fixture("agent.mjs"), path);
      const replies = [];
      for (const [text, create, path] of [
        ["a", start, oldPath],
        ["b", (_, options) => scene.controller(options), newPath],
        ["c", (_, options) => plainAcpx(scene.options(options)), newPath],
      ]) {
        const { runtime } = await create(scene, at(path));
        replies.push(await say(runtime, await runtime.ensureSession(session()), text));
        await runtime.shutdown();
        rmSync(oldPath, { force: true });
      }
      assert.deepEqual(replies, ["a;", "a;b;", "a;b;c;"]);
    });
  }

  test("in its folder however that is named, or if the folder is left out", async (t) => {
    const scene = createScene(t);
    const [real, link] = ["real", "link"].map((name) => join(scene.folder, name));
    mkdirSync(real);
    symlinkSync(real, link);
    const controller = await scene.controller();
    await goOn(controller, { cwd: link }, "a");
    for (const more of [
      { cwd: real },
      { cwd: `${link}/` },
      { cwd: `${real}/../real` },
      {},
      { agent: " Mock" },
    ]) {
      await controller.ensureSession(session(undefined, more));
    }
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);

    await controller.shutdown();
    rmSync(link);
    assert.equal(await goOn(await scene.controller(), { cwd: real }), "a;b;");
    assert.deepEqual(archivesOf(scene), []);
  });
});

describe(
  "a conversation that a request replaces is archived, and resumes if it is copied back",
  MANY,
  () => {
    for (const { name, replace } of [
      { name: "another agent", replace: () => ({ agent: "other" }) },
      { name: "another folder", replace: ({ scene }) => ({ cwd: scene.treeFolder }) },
      {
        name: "another session, whose agent replays it",
        replace({ scene }) {
          writeFileSync(join(scene.treeFolder, "theirs"), "earlier;");
          return { resumeSessionId: "theirs" };
        },
      },
      {
        name: "a discard",
        replace: ({ controller, handle }) =>
          controller.closeSession({ handle, discardPersistentState: true }).then(() => ({})),
      },
    ]) {
      test(name, async (t) => {
        const scene = createScene(t);
        const agents = { mock: scene.agent("--replay"), other: scene.agent("--other") };
        const controller = await scene.controller({ agents });
        const handle = await controller.ensureSession(session());
        await say(controller.runtime, handle, "a");
        assert.doesNotMatch(
          await goOn(controller, await replace({ scene, controller, handle })),
          /^a;/,
        );
        const [first, second] = await controller.listLeases();
        assert.ok(first.endedAt <= second.startedAt);
        await controller.shutdown();

        assert.equal(archivesOf(scene).length, 1);
        copyFileSync(archivesOf(scene)[0], recordPath(scene));
        assert.equal(await goOn(await scene.controller({ agents }), {}, "c"), "a;c;");
      });
    }
  },
);

test("another folder with the present session id is a move", UNIX, async (t) => {
  const { scene, controller, handle, tell } = await open(t);
  const moveTo = (cwd) =>
    controller.ensureSession(session(undefined, { cwd, resumeSessionId: handle.backendSessionId }));
  await tell("a");
  await assert.rejects(moveTo("/no/such"), /is not a folder/);
  assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);

  await moveTo(scene.treeFolder);
  assert.equal(JSON.parse(await tell("info")).cwd, scene.treeFolder);
  assert.deepEqual([await tell("b"), archivesOf(scene)], ["a;b;", []]);
  assert.equal((await controller.findSession(handle.sessionKey)).messageCount, 6);
});

describe("an ensure that fails changes nothing", MANY, () => {
  for (const { name, more, error, keepsAgent = true } of [
    { name: "a missing folder", more: { cwd: "/no/such" }, error: /\/no\/such, is not a folder/ },
    { name: "a file for a folder", more: { cwd: import.meta.filename }, error: /is not a folder/ },
    { name: "a missing agent", more: { agent: "no-such-agent" }, error: /was not found/ },
    {
      name: "an unknown session",
      more: { resumeSessionId: "none" },
      error: /ENOENT/,
      keepsAgent: false,
    },
  ]) {
    test(name, async (t) => {
      const { scene, controller, tell } = await open(t);
      await tell("a");
      await assert.rejects(controller.ensureSession(session(undefined, more)), error);
      if (keepsAgent) assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
      assert.deepEqual([await tell("b"), archivesOf(scene)], ["a;b;", []]);
    });
  }

  test("another folder during a turn", async (t) => {
    const { scene, controller, hang } = await open(t);
    await hang();
    await assert.rejects(
      controller.ensureSession(session(undefined, { cwd: scene.treeFolder })),
      /during a turn/,
    );
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });
});

describe("a superseded handle does not reach its successor", MANY, () => {
  for (const { name, flags, asStored = (handle) => handle } of [
    { name: "on an agent whose ids differ" },
    { name: "on an agent that has one id for all", flags: ["--constant-id"] },
    {
      name: "as plain ACPX makes it",
      asStored: (handle) => ({ ...handle, runtimeSessionName: handle.sessionKey }),
    },
  ]) {
    test(name, async (t) => {
      const { controller, handle: given, tell } = await open(t, flags);
      const [{ runtime }, handle] = [controller, asStored(given)];
      await tell("a");
      await runtime.prepareFreshSession({ handle });
      const opening = controller.ensureSession(session());
      await controller.closeSession({ handle, discardPersistentState: true });
      const successor = await opening;
      await say(runtime, successor, "b");
      const turn = startTurn(runtime, successor, "hang");
      await turn.promptStarted;

      await controller.cancelTurn(handle);
      await runtime.prepareFreshSession({ handle });
      assert.deepEqual(await controller.closeSession({ handle, discardPersistentState: true }), {
        trees: [],
      });
      await assert.rejects(runtime.getStatus({ handle }), /was discarded or replaced/);
      await assert.rejects(runtime.setMode({ handle, mode: "plan" }), /was discarded or replaced/);
      assert.equal((await controller.findSession(handle.sessionKey)).busy, true);
      await turn.cancel();

      assert.match(
        (await startTurn(runtime, handle, "x").result).error.message,
        /was discarded or replaced/,
      );
      assert.equal(await say(runtime, successor, "c"), "b;c;");
    });
  }
});

test("any call is safe from a listener, during a relaunch", UNIX, async (t) => {
  const calls = [];
  let listen = () => {};
  const { scene, controller, handle, tell } = await open(t, ["--store-late"], {
    onEvent: (event) => listen(event),
  });
  await controller.closeSession({ handle });
  const { runtime } = controller;
  listen = () =>
    calls.push(
      runtime.getStatus({ handle }),
      runtime.getCapabilities({ handle }),
      runtime.setMode({ handle, mode: "plan" }),
      controller.ensureSession(session()),
      controller.listSessions(),
    );

  assert.equal(await tell("a"), "a;");
  listen = () => {};
  assert.equal((await Promise.all(calls)).length, 5);
  await controller.shutdown();
  assert.equal(await goOn(await scene.controller()), "a;b;");
});

describe("a history that ACPX has trimmed says so", MANY, () => {
  async function assertTrimmed(controller, handle, expected) {
    const { historyTrimmed } = await controller.findSession(handle.sessionKey);
    const { summary } = await controller.runtime.getStatus({ handle });
    assert.deepEqual([historyTrimmed, /trimmed/.test(summary)], [expected, !!expected]);
  }

  test("after a message of over 8,000 characters", async (t) => {
    const { controller, handle, tell } = await open(t);
    await tell("x".repeat(7999));
    await assertTrimmed(controller, handle, undefined);
    await tell("y");
    await assertTrimmed(controller, handle, true);
  });

  test("after 200 messages, and not at 200", async (t) => {
    const { scene, controller, handle, tell } = await open(t);
    await tell("a");
    await controller.closeSession({ handle });
    const record = JSON.parse(readFileSync(recordPath(scene), "utf8"));
    const [{ User }, reply] = record.messages;
    record.messages = Array.from({ length: 99 }, (_, n) => [
      { User: { ...User, id: `${n}` } },
      reply,
    ]).flat();
    writeFileSync(recordPath(scene), JSON.stringify(record));

    await tell("b");
    await assertTrimmed(controller, handle, undefined);
    await tell("c");
    await assertTrimmed(controller, handle, true);
  });
});

test("the host's heap follows its live sessions only", UNIX, async (t) => {
  const scene = createScene(t);
  const host = await scene.host({ maxLiveSessions: 2 });
  const first = await host.call("ensureSession", session("seed"));
  await host.call("say", first, "a");
  await host.call("closeSession", { handle: first });
  const record = JSON.parse(readFileSync(recordPath(scene, "seed"), "utf8"));
  const long = (n) => ({
    Agent: { content: [{ Text: `${n}`.padEnd(7000, "x") }], tool_results: {} },
  });
  record.messages = Array.from({ length: 150 }, (_, n) => long(n));
  const useMegabyte = async (key) => {
    writeFileSync(
      recordPath(scene, key),
      JSON.stringify({ ...record, acpx_record_id: key, name: key }),
    );
    await host.call("say", await host.call("ensureSession", session(key)), "info");
  };

  await Promise.all(["a", "b"].map(useMegabyte));
  const before = await host.call("heapUsed");
  await Promise.all(Array.from({ length: 10 }, (_, n) => useMegabyte(`key-${n}`)));
  const growth = (await host.call("heapUsed")) - before;
  assert.ok(growth < 4e6, `it grew by ${growth} bytes`);
});
