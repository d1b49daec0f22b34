import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { cliIn } from "../cli/support.ts";
import { openSession as open } from "../support/open-session.ts";
import { runPrompt, say, session, terminalPrompt } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const KEY = session().sessionKey;
const chunk = (text) => ({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
const tool = (status) => ({
  sessionUpdate: status === "pending" ? "tool_call" : "tool_call_update",
  ...{ toolCallId: "write", title: "Write", status },
});
const SPINNER = ["perl", "-e", "my $end = time + 100; 1 while time < $end"];
/** No one process of it lives long enough to be seen twice. */
const MAKE = ["sh", "-c", 'for n in $(seq 2000); do perl -e "1 for 1..1e6"; done'];

/** Has the agent of the last turn send this of its own accord. */
async function wake(scene, update) {
  const path = join(scene.treeFolder, "wake");
  writeFileSync(path, JSON.stringify(update));
  await until("the agent has woken", () => !existsSync(path));
}
const endingOf = async (controller, key = KEY) =>
  (await controller.listLeases()).find(({ sessionKey }) => sessionKey === key).ending;
const released = (controller, key) => until("it is released", () => endingOf(controller, key));

describe("an agent that works between turns", { ...UNIX, concurrency: 3 }, () => {
  test("is busy, and what it writes is an event, unlike what it says in a turn", async (t) => {
    const { scene, controller, tell } = await open(t, ["--replay"]);
    await tell("sleep");
    await wake(scene, chunk("The build passed."));
    await until("it is busy", async () => (await controller.findSession(KEY)).busy);
    await tell("thanks");
    assert.equal((await controller.findSession(KEY)).busy, false);
    await controller.closeSession({ handle: await controller.ensureSession(session()) });
    await tell("again");
    const events = scene.events.filter(({ type }) => type === "output");
    assert.deepEqual(
      events.map(({ sessionKey, text }) => [sessionKey, text]),
      [[KEY, "The build passed."]],
    );
  });

  test("is not evicted in the middle of a tool, though it has been idle longest", async (t) => {
    const { scene, controller, tell } = await open(t, [], { maxLiveSessions: 2 });
    await tell("sleep");
    await wake(scene, tool("pending"));
    await until("it is busy", async () => (await controller.findSession(KEY)).busy);
    await controller.ensureSession(session("silent"));
    await controller.ensureSession(session("third"));
    assert.equal((await released(controller, "silent")).cause, "evicted");
    assert.equal(await endingOf(controller), undefined);

    await wake(scene, tool("completed"));
    await controller.configure({ idleTimeoutMs: 50 });
    assert.equal((await released(controller)).cause, "idle");
  });

  test("is not released while its request waits for the host's answer", async (t) => {
    const [asked, answer] = [Promise.withResolvers(), Promise.withResolvers()];
    const onPermissionRequest = () => (asked.resolve(), answer.promise);
    const { scene, controller, tell } = await open(t, [], { onPermissionRequest });
    await tell("sleep");
    const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
    await wake(scene, ["session/request_permission", { toolCall: { toolCallId: "a" }, options }]);
    await asked.promise;
    await controller.configure({ idleTimeoutMs: 1 });
    await controller.ensureSession(session("clock"));
    await released(controller, "clock");
    assert.equal(await endingOf(controller), undefined);

    answer.resolve({ outcome: "allow_once" });
    assert.equal((await released(controller)).cause, "idle");
  });
});

describe("a tree that uses the CPU", UNIX, () => {
  for (const [name, command] of Object.entries({
    "one process": SPINNER,
    "many short ones": MAKE,
  })) {
    test(`in ${name} is evicted last, and released after four more periods`, async (t) => {
      const { controller, tell } = await open(t, [], { maxLiveSessions: 2 });
      await tell(runPrompt(command));
      await controller.ensureSession(session("silent"));
      await controller.ensureSession(session("third"));
      assert.equal((await released(controller, "silent")).cause, "evicted");

      await controller.configure({ idleTimeoutMs: 1000 });
      await tell("the clock starts after this");
      const { idleSince } = await controller.findSession(KEY);
      assert.equal((await released(controller)).cause, "idle");
      const [{ endedAt }] = await controller.listLeases();
      assert.ok(endedAt - idleSince >= 4900, `released after ${endedAt - idleSince} ms`);
    });
  }

  test("has its four periods from when the limit is set, however long it has been silent", async (t) => {
    const { controller, tell } = await open(t);
    await tell(runPrompt(SPINNER));
    const { idleSince } = await controller.findSession(KEY);
    await until("it has been silent for five periods", () => Date.now() - idleSince > 5000);
    const setAt = Date.now();
    await controller.configure({ idleTimeoutMs: 1000 });
    await released(controller);
    assert.ok((await controller.listLeases())[0].endedAt - setAt >= 3900);
  });
});

test("a lease and the history name what a close stopped, in a terminal too", UNIX, async (t) => {
  const options = { terminal: true, permissionMode: "approve-all" };
  const { scene, controller, handle, tell } = await open(t, [], options);
  await tell(
    runPrompt(["sh", "-c", "for n in $(seq 30); do sleep 100 & done; exec perl -e 'sleep 100'"]),
  );
  await say(controller.runtime, handle, terminalPrompt(["sleep", "100"]));
  await until("its server runs", async () => (await cliIn(scene, "ps")).stdout.includes("perl"));
  await controller.closeSession({ handle });

  const names = (await controller.listLeases()).map(({ stopped }) =>
    stopped.map(({ name }) => name).sort(),
  );
  assert.deepEqual(names, [["perl", "sleep"], ["sleep"]]);
  assert.match((await cliIn(scene, "history")).stdout, /stopped with it: .*perl \(\d+\)/);
});
