import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openSession as open } from "../support/open-session.ts";
import { statesOf } from "../support/sessions.ts";

const internal = (data, message = "Internal error") => ({ code: -32603, message, data });

/** Two turns fail with this answer, and a third succeeds. */
async function failTwice(t, answer, flags = []) {
  const { scene, controller, tell } = await open(t, flags);
  await tell("one");
  writeFileSync(join(scene.treeFolder, "refuse-prompt"), JSON.stringify(answer));
  const errors = [await tell("two").catch(String), await tell("three").catch(String)];
  rmSync(join(scene.treeFolder, "refuse-prompt"));
  assert.equal(await tell("four"), "one;four;");
  assert.equal(scene.agentLog().filter((line) => line === "refused").length, 2);
  return { errors, leases: await controller.listLeases() };
}

describe("an agent that keeps failing", { concurrency: 3 }, () => {
  for (const answer of [
    internal({ details: "write EPIPE" }),
    internal({ message: "channel closed" }),
    internal(undefined),
    { code: 1001, message: "Codex process has exited with code 1:\nlast status 429" },
  ]) {
    test(`is replaced after ${JSON.stringify(answer)}`, async (t) => {
      const { errors, leases } = await failTwice(t, answer);
      assert.ok(errors[0].includes(Object.values(answer.data ?? [answer.message])[0]), errors[0]);
      assert.deepEqual(
        errors.map((error) => /being replaced/.test(error)),
        [false, true],
      );
      assert.deepEqual(statesOf(leases), ["closed", "open"]);
      assert.match(leases[0].ending.reason, /internal errors/);
    });
  }

  for (const answer of [
    internal({ details: "Rate limit reached for requests" }),
    internal({ details: "The model refused to answer" }),
    internal({ errorKind: "unknown" }, "Internal error: Something of the model's"),
    internal({ message: "Try again at 5 pm", codexErrorInfo: "usageLimitExceeded" }),
    { code: 429, message: "Try again later" },
  ]) {
    test(`stays after ${JSON.stringify(answer)}`, async (t) => {
      assert.deepEqual(statesOf((await failTwice(t, answer)).leases), ["open"]);
    });
  }

  test("stays if a new one could not resume its conversation", async (t) => {
    const { leases } = await failTwice(t, internal(undefined), ["--cannot-load"]);
    assert.deepEqual(statesOf(leases), ["open"]);
  });
});

describe("output with no newline swallows no message", { concurrency: 3 }, () => {
  for (const noise of ["Downloading...", "10%\r20%\r\u001b[2K", '{"level":"info"} {"id":', "é {"]) {
    test(JSON.stringify(noise), async (t) => {
      const { tell } = await open(t, [`--noise=${noise}`]);
      assert.equal(await tell("one"), "one;");
    });
  }
});

test("doctor fails if a session could not be opened", async (t) => {
  const { scene, controller } = await open(t, [], { probeAgent: "mock" });
  assert.equal((await controller.runtime.doctor()).ok, true);
  const answer = { code: -32000, message: "Authentication required" };
  writeFileSync(join(scene.treeFolder, "refuse-new"), JSON.stringify(answer));
  const { ok, details } = await controller.runtime.doctor();
  assert.equal(ok, false);
  assert.match(details.at(-1), /Authentication required/);
  assert.deepEqual(statesOf(await controller.listLeases()), ["open", "closed", "closed"]);
});
