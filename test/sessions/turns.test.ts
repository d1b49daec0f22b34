/** Every turn ends, whatever its agent does, and no turn ends that is still alive. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { readHistory } from "acpx-lifecycle";
import { openSession } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import {
  say,
  scriptPrompt,
  session,
  startTurn,
  statesOf,
  terminalPrompt,
} from "../support/sessions.ts";
import { LINUX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const open = (t, flags, options) => openSession(t, flags, { lateOutputMs: 0, ...options });
const outputOf = ({ events }) =>
  events
    .filter(({ type }) => type === "output")
    .map(({ text }) => text)
    .join("");
const failedOf = async ({ stateDir }) => (await readHistory({ stateDir, failed: true })).leases;
async function textsOf(controller, { sessionKey }) {
  const own = controller.sessionsFor({ requesterSessionKey: sessionKey, visibility: "self" });
  return (await own.history(sessionKey)).map(({ text }) => text);
}
const TOOL = { sessionUpdate: "tool_call", toolCallId: "1", title: "A build" };

describe("an agent whose engine dies", { ...LINUX, concurrency: true }, () => {
  for (const { name, flags } of [
    { name: "says so when it is asked", flags: ["--engine", "--needs-engine"] },
    { name: "only goes silent", flags: ["--engine"] },
  ]) {
    test(`and that ${name} fails its turn, and the next one resumes`, async (t) => {
      const { scene, controller, handle, tell, killChild } = await open(t, flags);
      await tell("one");
      const turn = startTurn(controller.runtime, handle, scriptPrompt(TOOL, 600_000));
      await until("its tool runs", () => scene.agentLog().includes("scripted"));
      await killChild("engine");
      assert.match((await turn.result).error.message, /engine died during the turn/);
      assert.equal((await controller.findSession(handle.sessionKey)).interrupted.cause, "exited");
      assert.equal(await tell("two"), "one;two;");
      assert.match((await failedOf(scene))[0].ending.reason, /its engine died/);
    });
  }

  test("between turns is replaced before it gets a prompt", async (t) => {
    const { scene, tell, killChild } = await open(t, ["--engine", "--needs-engine"]);
    await tell("one");
    await killChild("engine");
    assert.equal(await tell("two"), "one;two;");
    assert.equal((await failedOf(scene)).length, 1);
  });

  for (const { name, flags, steps = [9000] } of [
    { name: "has another child", flags: ["--engine"] },
    { name: "can still list its sessions", flags: ["--can-list"] },
    { name: "goes on writing", flags: [], steps: [3000, "", 3000, "", 3000] },
    { name: "is connected to its model", flags: ["--connected"] },
  ]) {
    test(`is not one that loses a helper, and ${name}`, async (t) => {
      const { scene, controller, tell, killChild } = await open(t, ["--helper", ...flags]);
      const reply = tell(scriptPrompt(...steps, "done"));
      await until("its turn has begun", () => scene.agentLog().includes("scripted"));
      await killChild("helper");
      assert.equal(await reply, "done");
      assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
    });
  }

  test("is not one that lost its only helper before the turn, and begins its reply", async (t) => {
    const { tell, killChild } = await open(t, ["--helper"]);
    await tell("one");
    await killChild("helper");
    assert.equal(await tell(scriptPrompt("Let me think. ", 9000, "Done.")), "Let me think. Done.");
  });

  test("is not one that once spoke of a lost session, and then loses a helper", async (t) => {
    const { scene, controller, tell, killChild } = await open(t, ["--engine", "--helper"]);
    const refusal = join(scene.treeFolder, "refuse-prompt");
    writeFileSync(refusal, JSON.stringify({ message: "MCP session not found" }));
    await assert.rejects(tell("one"), /session not found/);
    rmSync(refusal);
    await killChild("helper");
    assert.equal(await tell("two"), "two;");
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });

  test("fails its turn once the work that outlived the engine is over", async (t) => {
    const { scene, controller, handle, killChild } = await open(t, ["--engine"]);
    const turn = startTurn(controller.runtime, handle, scriptPrompt({ spin: 12_000 }, 600_000));
    await until("its turn has begun", () => scene.agentLog().includes("scripted"));
    await killChild("engine");
    assert.match((await turn.result).error.message, /engine died during the turn/);
  });
});

test("a turn ends at its limit though its agent is frozen and reads no prompt", UNIX, async (t) => {
  const { controller, handle } = await open(t);
  const [{ adapterPid }] = await controller.listLeases();
  process.kill(adapterPid, "SIGSTOP");
  const turn = startTurn(controller.runtime, handle, "x".repeat(2 ** 22), { timeoutMs: 1000 });
  assert.equal((await turn.result).error.code, "TIMEOUT");
});

describe("an agent that ignores a cancel", { ...UNIX, concurrency: true }, () => {
  async function ignoreCancel(t, steps, flags = []) {
    const opened = await open(t, flags);
    const { scene, controller, handle } = opened;
    const turn = startTurn(controller.runtime, handle, scriptPrompt(...steps));
    await until("its turn has begun", () => scene.agentLog().includes("scripted"));
    await controller.cancelTurn(handle);
    assert.equal((await turn.result).status, "cancelled");
    return opened;
  }

  test("is replaced at the next turn, which has none of its text", async (t) => {
    const chatter = Array.from({ length: 2000 }, () => [50, "late"]).flat();
    const { scene, controller, handle, tell } = await ignoreCancel(t, chatter);
    await controller.runtime.getStatus({ handle });
    await until("its text is output", () => outputOf(scene).includes("late"));
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
    assert.equal(await tell("next"), "next;");
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed", "open"]);
  });

  test("is replaced by one agent, when controls and a turn wait behind it", async (t) => {
    const { scene, controller, handle, hang, tell } = await open(t, ["--ignore-cancel"]);
    const turn = await hang();
    const waiting = [tell("a")];
    await Promise.all([turn.cancel(), turn.result]);
    for (let n = 0; n < 20; n++) {
      waiting.push(controller.runtime.setMode({ handle, mode: "plan" }));
      await setTimeout(n);
    }
    assert.equal((await Promise.all(waiting))[0], "a;");
    assert.equal(scene.events.filter(({ type }) => type === "opened").length, 2);
  });

  test("stays if it has answered by then, and its late reply is stored", async (t) => {
    const { scene, controller, handle, tell } = await ignoreCancel(t, [
      7000,
      "late",
      null,
      100,
      "!",
    ]);
    await until("it has answered", () => outputOf(scene).endsWith("!"));
    assert.equal(await tell("next"), "next;");
    assert.deepEqual((await textsOf(controller, handle)).slice(1), ["late!", "next", "next;"]);
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });

  test("stays if a new one could not resume, and the next turn says so", async (t) => {
    const { controller, tell } = await ignoreCancel(t, [600_000], ["--cannot-load"]);
    await assert.rejects(tell("next"), /not answered its last prompt.*close the session/);
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });
});

describe("stallTimeoutMs", { ...UNIX, concurrency: true }, () => {
  const LIMIT_MS = 1500;

  test("cancels a silent turn, from when it is set, and leaves the agent", async (t) => {
    const { scene, controller, handle, hang, tell } = await open(t);
    const turn = await hang();
    await controller.configure({ stallTimeoutMs: LIMIT_MS });
    const { error } = await turn.result;
    assert.deepEqual([error.code, error.detailCode], ["TIMEOUT", "STALLED"]);
    assert.match(error.message, /silent for 1500 ms.*stallTimeoutMs/);
    assert.equal((await controller.findSession(handle.sessionKey)).interrupted.cause, "stalled");
    assert.equal(await tell("a"), "a;");
    assert.deepEqual(scene.agentLog(), ["hanging", "session/cancel"]);
  });

  test("takes no account of a terminal that an earlier turn left running", async (t) => {
    const options = { terminal: true, permissionMode: "approve-all" };
    const { scene, controller, hang, tell } = await open(t, [], options);
    await tell(terminalPrompt(["sleep", "100"]));
    const turn = await hang();
    await controller.configure({ stallTimeoutMs: LIMIT_MS });
    assert.equal((await turn.result).error.detailCode, "STALLED");
    assert.ok(!scene.events.some(({ type }) => type === "closed"));
  });

  const question = {
    toolCall: { toolCallId: "1" },
    options: [{ optionId: "a", name: "a", kind: "allow_once" }],
  };
  for (const { name, text } of [
    { name: "a running tool", text: scriptPrompt(TOOL, 3 * LIMIT_MS) },
    { name: "CPU use", text: scriptPrompt({ spin: 3 * LIMIT_MS }) },
    {
      name: "a slow stream",
      text: scriptPrompt(
        ...Array(15)
          .fill([LIMIT_MS / 5, "."])
          .flat(),
      ),
    },
    {
      name: "a question to the user",
      text: `ask ${JSON.stringify([["session/request_permission", question]])}`,
    },
  ]) {
    test(`does not count ${name} as silence`, async (t) => {
      const onPermissionRequest = () => setTimeout(3 * LIMIT_MS, { outcome: "allow_once" });
      const { scene, tell } = await open(t, [], { stallTimeoutMs: LIMIT_MS, onPermissionRequest });
      await tell(text);
      assert.ok(!scene.agentLog().includes("session/cancel"));
    });
  }
});

describe("lateOutputMs", { concurrency: true }, () => {
  for (const { lateOutputMs, delayMs, reply, output } of [
    { lateOutputMs: 0, delayMs: 900, reply: "ab", output: "c" },
    { lateOutputMs: { " Mock": 0 }, delayMs: 900, reply: "ab", output: "c" },
    { lateOutputMs: { other: 0 }, delayMs: 50, reply: "abc", output: "" },
    { lateOutputMs: 3000, delayMs: 1500, reply: "abc", output: "" },
  ]) {
    test(`${JSON.stringify(lateOutputMs)}, with text that is ${delayMs} ms late`, async (t) => {
      const { scene, tell } = await open(t, [], { lateOutputMs });
      assert.equal(await tell(scriptPrompt("a", "b", null, delayMs, "c")), reply);
      await until("the rest is output", () => outputOf(scene) === output);
    });
  }

  test("text that comes as a turn ends is given once, and is stored", async (t) => {
    const { scene, controller, handle, tell } = await open(t);
    const numbers = Array.from({ length: 150 }, (_, n) => `${n},`);
    const reply = await tell(scriptPrompt(null, ...numbers.flatMap((text) => [1, text])));
    await until("the last has come", () => (reply + outputOf(scene)).endsWith("149,"));
    assert.equal(reply + outputOf(scene), numbers.join(""));
    await controller.closeSession({ handle });
    assert.equal((await textsOf(controller, handle)).at(-1), numbers.join(""));
  });

  test("is waited for only at the end of a turn", async (t) => {
    const { controller, handle } = await open(t, [], { lateOutputMs: 600_000 });
    await controller.runtime.getStatus({ handle });
    await controller.runtime.setMode({ handle, mode: "plan" });
    const turn = startTurn(controller.runtime, handle, "a");
    for await (const { type, text } of turn.events) {
      if (type === "text_delta") return assert.equal(text, "a;");
    }
    assert.fail("The turn had no reply.");
  });

  test("text that comes during a control is output, unless it only echoes the mode", async (t) => {
    const { scene, controller, handle, tell } = await open(t);
    await tell(scriptPrompt(null, 1500, "[MODE_UPDATE] plan", "It passed."));
    controller.runtime.setMode({ handle, mode: "silent" }).catch(() => {});
    await until("the text is output", () => outputOf(scene));
    assert.equal(outputOf(scene), "It passed.");
  });

  test("a bad value is refused", async (t) => {
    for (const lateOutputMs of [-1, "0", { mock: "none" }]) {
      await assert.rejects(createScene(t).controller({ lateOutputMs }), /lateOutputMs/);
    }
  });
});

describe("a failure names its remedy", { ...UNIX, concurrency: 2 }, () => {
  test("for a login that was refused", async (t) => {
    const { scene, controller, tell } = await open(t);
    const refusal = { code: -32000, message: "Authentication required" };
    writeFileSync(join(scene.treeFolder, "refuse-prompt"), JSON.stringify(refusal));
    await assert.rejects(tell("a"), /login was refused.*close the session/);
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  });

  test("for a permission that nobody can give", async (t) => {
    const { scene, tell } = await open(t, [], { nonInteractivePermissions: "fail" });
    const write = ["fs/write_text_file", { path: join(scene.folder, "a"), content: "" }];
    await assert.rejects(
      tell(`ask ${JSON.stringify([write])}`),
      /permissionMode.*nonInteractivePermissions/,
    );
  });

  test("for a message of 70 MiB, in either direction", async (t) => {
    const { controller, tell } = await open(t);
    await assert.rejects(tell("x".repeat(70 * 2 ** 20)), /70 MiB, and the limit is 64 MiB/);
    assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
    await assert.rejects(
      tell(`repeat ${70 * 2 ** 20}`),
      /ACPX_MAX_ACP_MESSAGE_BYTES \(67108864 bytes/,
    );
    assert.equal(await tell("a"), "a;");
  });
});

describe("agents that start at once", { ...UNIX, concurrency: 2 }, () => {
  test("wait until the first of them is ready", async (t) => {
    const log = [];
    const controller = await createScene(t).controller({
      onEvent: ({ type }) => type === "opened" && log.push("start"),
      processLifecycle: { onSpawned: () => setTimeout(500).then(() => log.push("go on")) },
    });
    await Promise.all(["a", "b", "c"].map((key) => controller.ensureSession(session(key))));
    assert.deepEqual(log.slice(0, 3), ["start", "go on", "start"]);
  });

  test("wait for another if the first fails", async (t) => {
    const log = [];
    async function onSpawned() {
      await setTimeout(500);
      if (log.push("go on") === 2) throw new Error("refused");
    }
    const controller = await createScene(t).controller({
      onEvent: ({ type }) => type === "opened" && log.push("start"),
      processLifecycle: { onSpawned },
    });
    await Promise.allSettled(["a", "b", "c"].map((key) => controller.ensureSession(session(key))));
    assert.deepEqual(log.slice(0, 5), ["start", "go on", "start", "go on", "start"]);
  });

  test("do not wait for a first one that hangs", async (t) => {
    const hung = new AbortController();
    const onSpawned = ({ scope }) =>
      scope.sessionKey === "first" && (hung.abort(), new Promise(() => {}));
    const controller = await createScene(t).controller({
      startupTimeoutMs: 600_000,
      processLifecycle: { onSpawned },
    });
    controller.ensureSession(session("first")).catch(() => {});
    await once(hung.signal, "abort");
    assert.equal(
      await say(controller.runtime, await controller.ensureSession(session()), "a"),
      "a;",
    );
  });
});
