import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openSession as open } from "../support/open-session.ts";
import { runPrompt, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";

const internal = (data, message = "Internal error") => ({ code: -32603, message, data });

/** Two turns fail with this answer, and a third succeeds. */
async function failTwice(t, answer, flags = [], act = () => {}) {
  const { scene, controller, tell, killChild } = await open(t, flags);
  await tell("one");
  await act({ tell, killChild });
  writeFileSync(join(scene.treeFolder, "refuse-prompt"), JSON.stringify(answer));
  const errors = [await tell("two").catch(String), await tell("three").catch(String)];
  rmSync(join(scene.treeFolder, "refuse-prompt"));
  assert.equal(await tell("four"), "one;four;");
  assert.equal(scene.agentLog().filter((line) => line === "refused").length, 2);
  return { errors, leases: await controller.listLeases() };
}

const killEngine = ({ killChild }) => killChild("engine");
const FETCH_FAILED = internal({ details: "fetch failed" });
const EXITED = { code: 1001, message: "Codex process has exited with code 1:\nlast status 429" };

describe("an agent that keeps failing", { ...UNIX, concurrency: 3 }, () => {
  for (const { name, answer, flags, act } of [
    { name: "it says that its engine has exited", answer: EXITED },
    { name: "its engine has died", answer: FETCH_FAILED, flags: ["--engine"], act: killEngine },
  ]) {
    test(`is replaced if ${name}`, async (t) => {
      const { errors, leases } = await failTwice(t, answer, flags, act);
      assert.ok(errors[0].includes(answer.data?.details ?? answer.message), errors[0]);
      assert.deepEqual(
        errors.map((error) => /being replaced/.test(error)),
        [false, true],
      );
      assert.deepEqual(statesOf(leases), ["closed", "open"]);
      assert.match(leases[0].ending.reason, /its engine died/);
    });
  }

  for (const { name, answer = FETCH_FAILED, flags = ["--engine"], act } of [
    { name: "the network fails" },
    { name: "it gives no cause", answer: internal(undefined) },
    {
      name: "its model refuses after a helper died",
      answer: internal({ errorKind: "rate_limit" }),
      act: killEngine,
    },
    { name: "a job of its own has ended", act: ({ tell }) => tell(runPrompt(["true"])) },
    {
      name: "it has answered since a helper died",
      act: (parts) => killEngine(parts).then(() => parts.tell("info")),
    },
    { name: "a new one could not resume", answer: EXITED, flags: ["--cannot-load"] },
  ]) {
    test(`stays if ${name}`, async (t) => {
      assert.deepEqual(statesOf((await failTwice(t, answer, flags, act)).leases), ["open"]);
    });
  }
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
