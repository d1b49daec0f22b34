import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

async function openAll(controller, owners) {
  await Promise.all(
    Object.entries(owners).map(([key, owner]) => controller.ensureSession(session(key, owner))),
  );
}

const liveKeys = async (controller) =>
  (await controller.listLeases())
    .filter(({ endedAt }) => !endedAt)
    .map(({ sessionKey }) => sessionKey)
    .sort();

describe("closeOwnedBy", { ...UNIX, concurrency: 2 }, () => {
  test("closes the owned sessions deepest first, and no other", async (t) => {
    const controller = await createScene(t).controller();
    await openAll(controller, {
      top: {},
      child: { spawnedBy: "top" },
      grandchild: { parentSessionKey: "child" },
      "owned-twice": { ownerSessionKey: "top", spawnedBy: "grandchild", mode: "oneshot" },
      stranger: { spawnedBy: "someone" },
    });

    const { sessionKeys, trees } = await controller.closeOwnedBy("top", {
      reason: "the parent left",
    });

    assert.deepEqual(sessionKeys, ["owned-twice", "grandchild", "child"]);
    assert.deepEqual(
      trees.map(({ ending }) => ending.reason),
      Array(3).fill("the parent left"),
    );
    assert.deepEqual(await liveKeys(controller), ["stranger", "top"]);
    assert.equal((await controller.findSession("child")).closed, true);
    assert.deepEqual(await controller.closeOwnedBy("top"), { trees: [], sessionKeys: [] });
  });

  test("ends, however many run at once", async (t) => {
    const controller = await createScene(t).controller();
    await openAll(controller, { child: { spawnedBy: "top" }, grandchild: { spawnedBy: "child" } });
    await Promise.all(["top", "top", "child"].map((key) => controller.closeOwnedBy(key)));
    assert.deepEqual(await liveKeys(controller), []);
    assert.ok((await controller.listSessions()).every(({ closed }) => closed));
  });

  test("follows a cycle once, and goes on through a session that is closed", async (t) => {
    const controller = await createScene(t).controller();
    await openAll(controller, { a: { spawnedBy: "c" }, c: { spawnedBy: "b" } });
    await controller.closeSession({
      handle: await controller.ensureSession(session("b", { spawnedBy: "a" })),
    });

    assert.deepEqual((await controller.closeOwnedBy("a")).sessionKeys, ["c"]);
    assert.deepEqual(await liveKeys(controller), ["a"]);
  });

  test("gives all levels one grace period", async (t) => {
    const scene = createScene(t);
    const agents = { mock: scene.agent("--ignore-eof", "--ignore-term") };
    const controller = await scene.controller({ agents, eofGraceMs: 0, graceMs: 600_000 });
    await openAll(controller, {
      a: { spawnedBy: "top" },
      b: { spawnedBy: "a" },
      c: { spawnedBy: "b" },
    });

    const closing = controller.closeOwnedBy("top");
    await until("all are in their grace period", () => scene.agentLog().length === 3);
    for (const { adapterPid } of await controller.listLeases()) process.kill(adapterPid, "SIGKILL");
    assert.equal((await closing).trees.length, 3);
  });

  test("closes a child that is opened meanwhile, and that one's child", async (t) => {
    const scene = createScene(t);
    let opens;
    const onEvent = ({ type }) => {
      if (type !== "finished") return;
      opens ??= openAll(controller, {
        late: { spawnedBy: "top" },
        later: { spawnedBy: "late" },
      }).catch(() => {});
    };
    const controller = await scene.controller({ onEvent });
    await openAll(controller, { child: { spawnedBy: "top" } });

    const { sessionKeys } = await controller.closeOwnedBy("top");
    await opens;
    assert.deepEqual(
      [sessionKeys.sort(), await liveKeys(controller)],
      [["child", "late", "later"], []],
    );
  });

  test("ends an owned session that is still being opened", async (t) => {
    const scene = createScene(t);
    writeFileSync(join(scene.treeFolder, "mute"), "");
    const controller = await scene.controller({ startupTimeoutMs: 600_000 });
    const ensure = assert.rejects(
      controller.ensureSession(session("child", { spawnedBy: "top" })),
      /closed/,
    );
    await until("it hangs", () => scene.agentLog().includes("mute"));
    assert.deepEqual((await controller.closeOwnedBy("top")).sessionKeys, ["child"]);
    assert.deepEqual(await scene.survivors(), []);
    await ensure;
  });
});
