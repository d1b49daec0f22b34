import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspectState, readHistory, stopState } from "acpx-lifecycle";
import { createScene } from "../support/scene.ts";
import { session, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";

describe("bad input gets an error that names it, and leaves nothing", UNIX, () => {
  for (const { name, input, error } of [
    { name: "no key", input: { sessionKey: undefined }, error: /at sessionKey/ },
    { name: "no agent", input: { agent: undefined }, error: /at agent/ },
    { name: "a misspelt mode", input: { mode: "persistant" }, error: /"persistent"\|"oneshot"/ },
    {
      name: "a missing cwd",
      input: { cwd: "/no/such" },
      error: /cwd, \/no\/such, is not a folder/,
    },
    { name: "a long key", input: { sessionKey: "会".repeat(30) }, error: /use a shorter key/ },
  ]) {
    test(name, async (t) => {
      const scene = createScene(t);
      const controller = await scene.controller();
      await assert.rejects(controller.ensureSession({ ...session(), ...input }), error);
      assert.deepEqual(await scene.survivors(), []);
      assert.ok(!statesOf(await controller.listLeases()).includes("open"));
    });
  }

  test("no handle", async (t) => {
    const controller = await createScene(t).controller();
    await assert.rejects(controller.closeSession({}), /the handle that ensureSession gave/);
    await assert.rejects(controller.cancelTurn(), /the handle that ensureSession gave/);
  });

  test("an option of the wrong type, from outside a host", async (t) => {
    const { stateDir } = createScene(t);
    await assert.rejects(stopState({ stateDir, targets: "one" }), /at targets/);
    await assert.rejects(stopState({ stateDir, leaseIds: "one" }), /at leaseIds/);
    await assert.rejects(readHistory({ stateDir, since: "1h" }), /at since/);
    await assert.rejects(readHistory({ stateDir, limit: -1 }), /at limit/);
    await assert.rejects(inspectState({ stateDir, maxRecords: "9" }), /at maxRecords/);
  });

  test("a timeout that no timer can hold", async (t) => {
    await assert.rejects(createScene(t).controller({ timeoutMs: 2 ** 31 }), /at timeoutMs/);
  });
});

test("a listener that throws or rejects disturbs nothing", UNIX, async (t) => {
  const listeners = [() => assert.fail("thrown"), async () => assert.fail("rejected")];
  for (const onEvent of listeners) {
    const controller = await createScene(t).controller({ onEvent });
    await controller.closeSession({ handle: await controller.ensureSession(session()) });
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
  }
});
