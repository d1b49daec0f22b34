import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { cliIn, settledSnapshot, snapshot } from "./support.ts";

async function setUp(t) {
  const scene = createScene(t);
  const controller = await scene.controller();
  async function talk(key, more) {
    const handle = await controller.ensureSession(session(key, more));
    await say(controller.runtime, handle, "one");
    return handle;
  }
  return {
    ...{ scene, controller, talk },
    close: (handle, more) => controller.closeSession({ handle, ...more }),
    keys: async () => (await controller.listSessions()).map(({ key }) => key),
    filesIn: (folder) =>
      readdirSync(join(scene.stateDir, folder), { recursive: true }).filter((name) =>
        name.endsWith(".json"),
      ),
  };
}

describe("prune", { concurrency: 3 }, () => {
  test("removes old closed sessions with their owners and archives, and no other", async (t) => {
    const { scene, controller, talk, close, keys, filesIn } = await setUp(t);
    await close(await talk("old"), { discardPersistentState: true });
    await talk("old");
    await close(await talk("old", { cwd: scene.treeFolder }));
    await close(await talk("run", { mode: "oneshot" }));
    await talk("released");
    await cliIn(scene, "stop", "released");
    const reused = await talk("reused");
    await close(reused);
    await say(controller.runtime, reused, "two");
    assert.equal(filesIn("archive").length, 2);

    assert.match(
      (await cliIn(scene, "prune", "--older-than", "30d")).stdout,
      /^Removed 0 sessions/,
    );
    const before = await settledSnapshot(scene.stateDir);
    const dry = await cliIn(scene, "prune", "--older-than", "0s", "--dry-run");
    assert.match(dry.stdout, /^old {2}closed .*\nrun {2}closed .*\nWould remove 2 sessions/);
    assert.deepEqual(snapshot(scene.stateDir), before);

    const { sessions } = JSON.parse(
      (await cliIn(scene, "prune", "--older-than", "0s", "--json")).stdout,
    );
    assert.deepEqual(
      sessions.map(({ paths }) => paths.length),
      [4, 2],
    );
    assert.deepEqual(await keys(), ["released", "reused"]);
    assert.deepEqual([filesIn("archive").length, filesIn("owners").length], [0, 2]);
    assert.equal(await say(controller.runtime, reused, "three"), "one;two;three;");
  });

  test("closedSessionRetentionMs does the same, but keeps the way to an open grandchild", async (t) => {
    const { controller, talk, close, keys } = await setUp(t);
    await close(await talk("child", { spawnedBy: "main" }));
    await talk("grandchild", { spawnedBy: "child" });
    await close(await talk("other"));
    await controller.reapStartupOrphans();
    assert.equal((await keys()).length, 3);

    await controller.configure({ closedSessionRetentionMs: 1 });
    await until("one is removed", async () => (await keys()).length < 3);
    assert.deepEqual(await keys(), ["child", "grandchild"]);
    assert.deepEqual((await controller.closeOwnedBy("main")).sessionKeys, ["grandchild"]);
    await until("all are removed", async () => (await keys()).length === 0);
  });

  test("needs an age that it can read", async (t) => {
    const { scene } = await setUp(t);
    for (const args of [[], ["--older-than", "30"], ["--older-than", "2999-01-01"]]) {
      const { exitCode, stderr } = await cliIn(scene, "prune", ...args);
      assert.deepEqual([exitCode, /--older-than/.test(stderr)], [2, true]);
    }
  });
});
