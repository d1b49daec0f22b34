import assert from "node:assert/strict";
import fs, { rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { describe, test } from "node:test";
import { SessionAccessError } from "acpx-lifecycle";
import { createAgentToAgentPolicy } from "acpx-lifecycle/visibility";
import { createScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";

const PARENT = "agent:main:main";
const SIBLING = "agent:main:other";
const CHILD = "agent:codex:acp:child";

const as = (requesterSessionKey, visibility, more = {}) => ({
  requesterSessionKey,
  visibility,
  a2aPolicy: createAgentToAgentPolicy({ enabled: false }),
  ...more,
});
const keysOf = (rows) => rows.map(({ key }) => key);

async function withChild(t) {
  const scene = createScene(t);
  const controller = await scene.controller();
  const handle = await controller.ensureSession(session(CHILD, { spawnedBy: ` ${PARENT} ` }));
  return { scene, controller, handle };
}

describe("owners", UNIX, () => {
  test("a session's row has its normalised owner and its current lease", async (t) => {
    const { controller } = await withChild(t);
    const [row] = await controller.listSessions();
    const {
      sessionKey,
      spawnedBy,
      parentSessionKey,
      ownerSessionKey,
      agentId,
      backend,
      gatewayInstanceId,
    } = row;

    assert.deepEqual(
      {
        sessionKey,
        spawnedBy,
        parentSessionKey,
        ownerSessionKey,
        agentId,
        backend,
        gatewayInstanceId,
      },
      {
        sessionKey: CHILD,
        spawnedBy: PARENT,
        parentSessionKey: undefined,
        ownerSessionKey: PARENT,
        agentId: "codex",
        backend: "acpx",
        gatewayInstanceId: controller.gatewayInstanceId,
      },
    );
    assert.equal(typeof row.createdAt, "number");
    assert.deepEqual([row.lease], await controller.listLeases());
  });

  test("a session that nobody spawned owns itself, under the agent that runs it", async (t) => {
    const controller = await createScene(t).controller();
    await controller.ensureSession(session("bare", { spawnedBy: "  " }));
    const { ownerSessionKey, agentId, spawnedBy } = await controller.findSession("bare");
    assert.deepEqual([ownerSessionKey, agentId, spawnedBy], ["bare", "mock", undefined]);
  });

  test("a later ensure cannot change the owner, even after a restart", async (t) => {
    const { scene, controller } = await withChild(t);
    await controller.shutdown();
    const [before] = await controller.listSessions();
    const restarted = await scene.controller();

    for (const change of [
      { spawnedBy: SIBLING },
      { ownerSessionKey: SIBLING },
      { parentSessionKey: SIBLING },
      { agentId: "main" },
    ]) {
      await assert.rejects(
        restarted.ensureSession(session(CHILD, change)),
        new RegExp(`different ${Object.keys(change)}`),
      );
    }
    await restarted.ensureSession(session(CHILD));
    await restarted.ensureSession(session(CHILD, { spawnedBy: PARENT, agentId: "Codex" }));

    assert.deepEqual(await restarted.listSessions(), [before]);
  });

  test("an old record appears with what is known, and can be given an owner", async (t) => {
    const { scene, controller } = await withChild(t);
    await controller.shutdown();
    rmSync(join(scene.stateDir, "owners"), { recursive: true });
    const restarted = await scene.controller();

    const [{ key, agentId, ownerSessionKey, leaseId }] = await restarted.listSessions();
    assert.deepEqual(
      [key, agentId, ownerSessionKey, leaseId],
      [CHILD, "codex", undefined, undefined],
    );
    assert.deepEqual(await restarted.sessionsFor(as(PARENT, "tree")).list(), []);
    const known = { rows: [{ key: CHILD, spawnedBy: PARENT }] };
    assert.equal(
      (await restarted.sessionsFor(as(PARENT, "tree"), known).status(CHILD)).backend,
      "acpx",
    );

    await restarted.ensureSession(session(CHILD, { parentSessionKey: PARENT }));
    assert.equal((await restarted.findSession(CHILD)).ownerSessionKey, PARENT);
  });

  test("one-shot runs share one row, which shows the latest", async (t) => {
    const controller = await createScene(t).controller();
    for (const text of ["first", "second"]) {
      await say(
        controller.runtime,
        await controller.ensureSession(session(CHILD, { mode: "oneshot", spawnedBy: PARENT })),
        text,
      );
    }
    const sessions = controller.sessionsFor(as(PARENT, "tree"));
    assert.deepEqual(keysOf(await sessions.list()), [CHILD]);
    assert.equal((await sessions.history(CHILD))[0].text, "second");
  });
});

describe("the four operations, with agent-to-agent off", UNIX, () => {
  for (const visibility of ["tree", "agent", "all"]) {
    test(`under ${visibility}, a parent reaches its cross-agent child and a sibling cannot, across a restart`, async (t) => {
      const { scene, controller: first } = await withChild(t);

      async function check(controller, text, reply, said) {
        const parent = controller.sessionsFor(as(PARENT, visibility));
        assert.deepEqual(keysOf(await parent.list()), [CHILD]);
        assert.equal((await parent.send(CHILD, text)).text, reply);
        assert.equal((await parent.status(CHILD)).lease.state, "open");

        const sibling = controller.sessionsFor(as(SIBLING, visibility));
        assert.deepEqual(await sibling.list(), []);
        for (const action of ["status", "history", "send"]) {
          await assert.rejects(sibling[action](CHILD, "intruding"), SessionAccessError);
        }
        assert.deepEqual(
          (await parent.history(CHILD)).map(({ role, text }) => `${role}: ${text}`),
          said,
        );
      }

      await check(first, "a", "a;", ["user: a", "agent: a;"]);
      await first.shutdown();
      await check(await scene.controller(), "b", "a;b;", [
        "user: a",
        "agent: a;",
        "user: b",
        "agent: a;b;",
      ]);
    });
  }

  test("a refusal is the same whether or not the session exists", async (t) => {
    const controller = await createScene(t).controller();
    const keys = [CHILD, "bare", "agent:main:acp:liar"];
    const refusals = async () => {
      const found = [];
      for (const visibility of ["self", "tree", "agent", "all"]) {
        for (const action of ["status", "history", "send"]) {
          const sessions = controller.sessionsFor(as(SIBLING, visibility));
          for (const key of keys)
            found.push(await sessions[action](key, "hi").then(assert.fail, String));
        }
      }
      return found;
    };

    const before = await refusals();
    for (const key of keys)
      await controller.ensureSession(session(key, { agentId: "codex", spawnedBy: PARENT }));

    assert.deepEqual(await refusals(), before);
    assert.match(before[0], /tools\.sessions\.visibility/);
  });

  test("the host's rows pass the same check", async (t) => {
    const { controller } = await withChild(t);
    const host = {
      rows: [{ key: "agent:other:subagent:1", parentSessionKey: PARENT }, { key: SIBLING }],
      history: async ({ key }) => [{ role: "agent", text: key }],
    };
    const sessions = controller.sessionsFor(as(PARENT, "all", { sandboxed: true }), host);

    assert.deepEqual(keysOf(await sessions.list()), ["agent:other:subagent:1", CHILD]);
    assert.equal(
      (await sessions.history("agent:other:subagent:1"))[0].text,
      "agent:other:subagent:1",
    );
    await assert.rejects(sessions.send("agent:other:subagent:1", "hi"), /Supply a "send" function/);
    await assert.rejects(sessions.history(SIBLING), SessionAccessError);
  });

  test("a discarded session takes no message", async (t) => {
    const { controller, handle } = await withChild(t);
    await controller.closeSession({ handle, discardPersistentState: true });
    await assert.rejects(
      controller.sessionsFor(as(PARENT, "tree")).send(CHILD, "hi"),
      /was discarded/,
    );
  });

  test("listing reads each folder and each file once, however many rows there are", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    for (const n of [1, 2, 3, 4, 5])
      await controller.ensureSession(session(`${CHILD}-${n}`, { spawnedBy: PARENT }));
    const spies = [t.mock.method(fs, "readdirSync"), t.mock.method(fs, "readFileSync")];
    syncBuiltinESMExports();
    scene.defer(() => (t.mock.restoreAll(), syncBuiltinESMExports()));

    assert.equal((await controller.sessionsFor(as(PARENT, "tree")).list()).length, 5);

    const [folders, files] = spies.map(({ mock }) =>
      mock.calls.map((call) => call.arguments[0]).filter((path) => path.startsWith(scene.stateDir)),
    );
    assert.deepEqual(
      folders,
      ["sessions", "owners", "leases"].map((name) => join(scene.stateDir, name)),
    );
    // A record, an owner, a lease and a note of activity each.
    assert.deepEqual([files.length, new Set(files).size], [20, 20]);
  });
});
