import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { commandsOf, createController } from "../../controller/index.ts";
import { createBackend } from "../../plugin/backend.ts";
import { Outbox } from "../../plugin/outbox.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn, statesOf } from "../support/sessions.ts";
import { until } from "../support/wait.ts";

const NO_CHAT = { post: () => Promise.reject(new Error("no route")) };

async function setUp(t, { findRow = () => undefined, ...overrides } = {}) {
  const scene = createScene(t);
  const options = scene.options(overrides);
  const parts = await createController(options);
  const { controller, state } = parts;
  scene.defer(() => controller.shutdown());
  const logged = [];
  const outbox = new Outbox(state.owners, NO_CHAT, () => {});
  const backend = createBackend(parts, {
    core: { find: () => undefined },
    delayReloads: (turn) => turn,
    outbox,
    commandOf: commandsOf(options),
    log: (message) => logged.push(message),
    reaped: Promise.resolve(),
    findRow,
  });
  return { scene, controller, backend, state, outbox, logged };
}

test("a session keeps its first owner, and its conversation, when the Gateway's row changes", async (t) => {
  const row = { spawnedBy: "agent:main:first" };
  const { controller, backend } = await setUp(t, { findRow: () => row });
  await say(backend, await backend.ensureSession(session()), "one");

  row.spawnedBy = "agent:main:second";
  assert.equal(await say(backend, await backend.ensureSession(session()), "two"), "one;two;");
  assert.equal((await controller.listSessions())[0].ownerSessionKey, "agent:main:first");
});

test("a model that the agent lacks is dropped if it was inherited, and refused if it was chosen", async (t) => {
  const { controller, backend, logged } = await setUp(t);
  const chosen = session("agent:main:acp:chosen", { model: "large", modelExplicit: true });
  await assert.rejects(backend.ensureSession(chosen), /"large"/);
  assert.ok(!statesOf(await controller.listLeases()).includes("open"));

  const handle = await backend.ensureSession(
    session("agent:main:acp:inherited", { model: "large" }),
  );
  assert.deepEqual(handle.appliedModel, { kind: "dropped" });
  assert.match(logged.join(), /inherited model "large" was not set/);
  assert.equal(await say(backend, handle, "one"), "one;");
});

test("resuming by the agent's own id for the session continues the conversation", async (t) => {
  const { backend } = await setUp(t);
  const handle = await backend.ensureSession(session());
  await say(backend, handle, "one");

  const resume = {
    resumeSessionId: "inner",
    persistedHandle: { ...handle, agentSessionId: "inner" },
  };
  assert.equal(
    await say(backend, await backend.ensureSession(session(undefined, resume)), "two"),
    "one;two;",
  );
});

test("the id that core remembers does not replace the conversation that is stored", async (t) => {
  const { backend } = await setUp(t);
  await say(backend, await backend.ensureSession(session()), "one");
  const remembered = { resumeSessionId: "stale", persistedHandle: { backendSessionId: "stale" } };
  assert.equal(
    await say(backend, await backend.ensureSession(session(undefined, remembered)), "two"),
    "one;two;",
  );
});

test("the id that core remembers does not bring back a conversation that was discarded", async (t) => {
  const { backend } = await setUp(t);
  const handle = await backend.ensureSession(session());
  await say(backend, handle, "one");
  await backend.prepareFreshSession({ sessionKey: handle.sessionKey });
  const remembered = { resumeSessionId: handle.backendSessionId, persistedHandle: handle };
  assert.equal(
    await say(backend, await backend.ensureSession(session(undefined, remembered)), "two"),
    "two;",
  );
});

test("a reset forgets what the agent chose too, and leaves the session open", async (t) => {
  const scene = createScene(t);
  const { backend, controller } = await setUp(t, {
    agents: { mock: scene.agent("--has-settings") },
  });
  const handle = await backend.ensureSession(session());
  await say(backend, handle, "switch");
  await backend.close({ handle, reason: "reset-runtime-options" });
  assert.equal((await controller.findSession(handle.sessionKey)).closed, false);
  assert.deepEqual(JSON.parse(await say(backend, handle, "info")).settings, {
    mode: "ask",
    model: "small",
  });
});

test("a Claude that begins in its auto mode is put in the one that asks, also when it resumes", async (t) => {
  const claude = createScene(t).agent("--has-settings", "--auto");
  const { backend } = await setUp(t, { agents: { claude } });
  for (let round = 0; round < 2; round++) {
    const handle = await backend.ensureSession(session(undefined, { agent: "claude" }));
    assert.equal(JSON.parse(await say(backend, handle, "info")).settings.mode, "default");
    await backend.close({ handle, reason: "done" });
  }
});

test("an agent that says in a turn that it has no such session gets the way to start afresh", async (t) => {
  const { backend, scene } = await setUp(t);
  const handle = await backend.ensureSession(session());
  writeFileSync(
    join(scene.treeFolder, "refuse-prompt"),
    JSON.stringify({ message: "thread not found: 1" }),
  );
  await assert.rejects(say(backend, handle, "one"), /lost the conversation, send "\/acp close /);
});

test("prepareFreshSession stops the tree and forgets the conversation, with or without a handle", async (t) => {
  const { scene, backend } = await setUp(t);
  const { sessionKey } = session();
  await backend.prepareFreshSession({ sessionKey });

  for (const hasHandle of [true, false, true]) {
    const handle = await backend.ensureSession(session());
    assert.equal(await say(backend, handle, "one"), "one;");
    await backend.prepareFreshSession({
      sessionKey,
      persistedHandle: hasHandle ? handle : undefined,
    });
    assert.deepEqual(await scene.survivors(), []);
  }
});

test("the status gives a live agent's memory, and says how a dead one ended", async (t) => {
  const { controller, backend } = await setUp(t);
  const handle = await backend.ensureSession(session());
  const summary = async () => (await backend.getStatus({ handle })).summary;
  const { processes } = await controller.verifyOwnedTree((await controller.listLeases())[0]);
  // Windows adds a host for each console.
  assert.equal(processes.filter(({ name }) => !/^conhost/i.test(name)).length, 2);
  const usage = String.raw`\d+ MiB of memory in ${processes.length} processes`;
  assert.match(await summary(), new RegExp(`^The agent is running, with ${usage}\\. session=`));

  await assert.rejects(say(backend, handle, "exit 3 private words"));
  assert.match(
    await summary(),
    /^The agent is not running: it exited with code 3\. The next message/,
  );
  assert.doesNotMatch(await summary(), /private/);
});

test("a control fails at the timeout for start-up and controls, which a turn may outlast", async (t) => {
  const timeoutMs = 8000;
  const { scene, backend } = await setUp(t, { timeoutMs });
  const handle = await backend.ensureSession(session());
  const turn = startTurn(backend, handle, "hang");
  await until("the turn hangs", () => scene.agentLog().includes("hanging"));

  await assert.rejects(backend.setMode({ handle, mode: "silent" }), /Timed out after 8000ms/);
  await backend.cancel({ handle });
  assert.equal((await turn.result).status, "cancelled");
});

test("with no route, what an agent wrote between turns begins the next reply, even after a restart", async (t) => {
  const { backend, state } = await setUp(t);
  const handle = await backend.ensureSession(session());
  const earlier = new Outbox(state.owners, NO_CHAT, () => {});
  earlier.addNote(handle.sessionKey, "A note.");
  for (const text of ["\u0001".repeat(20_000), " It passed."])
    earlier.addOutput(handle.sessionKey, text);
  assert.equal(await earlier.post(handle.sessionKey), false);
  await earlier.stop();
  assert.match(
    await say(backend, handle, "one"),
    /^\(A note\.\)\n\n\(Since its last reply.* It passed\.\n\none;$/s,
  );
  assert.equal(await say(backend, handle, "two"), "one;two;");
});

test("a discard drops what its user was to be told, and a stale handle's discard does not", async (t) => {
  const { backend, outbox } = await setUp(t);
  const stale = await backend.ensureSession(session());
  const discard = () =>
    backend.close({ handle: stale, reason: "reset", discardPersistentState: true });
  outbox.addNote(stale.sessionKey, "Old.");
  await discard();
  const handle = await backend.ensureSession(session());
  outbox.addNote(handle.sessionKey, "New.");
  await discard();
  assert.equal(await say(backend, handle, "one"), "(New.)\n\none;");
});

test("a turn that a stopping Gateway cancels is marked, and the next reply says so once", async (t) => {
  const { scene, controller, backend } = await setUp(t);
  const handle = await backend.ensureSession(session());
  const turn = startTurn(backend, handle, "hang");
  await until("the turn hangs", () => scene.agentLog().includes("hanging"));
  await backend.cancel({ handle, reason: "gateway-shutdown" });
  await turn.result;
  await controller.shutdown();

  const next = await setUp(t, { stateDir: scene.stateDir, agents: { mock: scene.agent() } });
  assert.equal(
    (await next.controller.findSession(handle.sessionKey)).interrupted.cause,
    "shutdown",
  );
  assert.match(await say(next.backend, handle, "one"), /^\(The Gateway stopped.*\)\n\none;$/);
  assert.equal(await say(next.backend, handle, "two"), "one;two;");
});

test("an agent of no known vendor takes a model with or without its provider", async (t) => {
  const scene = createScene(t);
  const { backend } = await setUp(t, { agents: { mock: scene.agent("--has-settings") } });
  const choice = {
    model: "acme/large",
    modelExplicit: true,
    thinking: "high",
    thinkingExplicit: true,
  };
  const handle = await backend.ensureSession(session(undefined, choice));
  assert.deepEqual(handle.appliedThinking, { kind: "dropped" });
  assert.match(
    await say(backend, handle, "info"),
    /^\(Thinking "high" was not set.*"model":"large"/s,
  );
  await backend.setConfigOption({ handle, key: "model", value: "acme/small" });
  assert.match(await say(backend, handle, "info"), /"model":"small"/);
});
