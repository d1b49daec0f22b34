/** Records without a lease: those of plain ACPX, and of OpenClaw's official plugin. */
import assert from "node:assert/strict";
import { copyFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { stopState } from "acpx-lifecycle";
import { say, session } from "../support/sessions.ts";
import { PORTABLE, UNIX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";
import { createPlainState, flagsOf, KEY, variablesOf } from "./plain-state.ts";
import { write } from "./state-files.ts";

const node = process.execPath;
const SESSION = session(KEY, { agent: "codex" });
const outcomesOf = ({ trees }) => trees.map(({ outcome }) => outcome);
const signalsIn = (events) => events.filter(({ type }) => type === "signalled");

/** It takes the same proof as a close, and needs no more of the record. */
async function stop(old) {
  const events = [];
  const onEvent = (event) => events.push(event);
  const report = await stopState({ ...old.options, targets: [KEY], onEvent });
  return { outcomes: outcomesOf(report), signals: signalsIn(events) };
}

async function crashed(t, form, name?) {
  const old = createPlainState(t, name);
  const { handle, crash, rootPid } = await old.run(old.commands[form]);
  await crash();
  assert.equal((await old.scene.survivors()).length, 1, "plain ACPX leaves its agent");
  return { ...old, handle, rootPid };
}

for (const form of ["A", "B", "C"]) {
  describe(`a stored command of form ${form}`, { ...UNIX, concurrency: 2 }, () => {
    test("is not looked for at start-up, and its conversation resumes once its orphan is gone", async (t) => {
      const old = await crashed(t, form);
      const controller = await old.scene.controller(old.options);
      assert.deepEqual(await controller.reapStartupOrphans(), { trees: [] });
      assert.ok(await isRunning(old.rootPid));

      const handle = await controller.ensureSession(SESSION);
      assert.equal(await say(controller.runtime, handle, "after"), "before;after;");
      assert.equal(await isRunning(old.rootPid), false);
      const { flags, env } = JSON.parse(await say(controller.runtime, handle, "info"));
      const [lease] = await controller.listLeases();
      assert.equal(env.CODEX_HOME, join(old.stateDir, "codex-home"));
      assert.equal(env.OPENCLAW_ACPX_LEASE_ID, lease.leaseId);
      assert.deepEqual(flags, ["--ignore-eof"]);
      assert.equal(old.readRecord().agent_command, old.commands[form]);

      await controller.closeSession({ handle });
      assert.deepEqual(await old.scene.survivors(), []);
    });

    test("has its orphan stopped when the session is closed", async (t) => {
      const old = await crashed(t, form);
      const controller = await old.scene.controller(old.options);
      const report = await controller.closeSession({ handle: old.handle });
      assert.deepEqual(outcomesOf(report), ["stopped"]);
      assert.deepEqual(await old.scene.survivors(), []);
    });

    test("gets nothing signalled while its host lives", async (t) => {
      const old = createPlainState(t);
      const { handle, rootPid } = await old.run(old.commands[form]);
      const controller = await old.scene.controller(old.options);

      assert.deepEqual(outcomesOf(await controller.closeSession({ handle })), ["left"]);
      assert.deepEqual(signalsIn(old.scene.events), []);
      assert.ok(await isRunning(rootPid));
    });
  });
}

describe("without live proof there is no signal", { ...UNIX, concurrency: 2 }, () => {
  /** Each starts a process, which is then named by a record. */
  const IMPOSTORS = [
    { name: "a stored pid alone", start: (old) => old.orphan(...old.agent) },
    {
      name: "a wrapper in a sibling root",
      start: (old) => old.orphan(node, old.installWrapper(`${old.stateDir}-2`)),
    },
    {
      name: "a wrapper with another Gateway's id in its flags",
      start: (old) => old.orphan(node, old.wrapperPath, ...flagsOf("another-gateway")),
    },
    {
      name: "a wrapper with another Gateway's id in its environment",
      start: (old) => old.orphan("env", ...variablesOf("another-gateway"), node, old.wrapperPath),
    },
    {
      name: "a wrapper of another session",
      start: (old) => old.orphan(node, old.wrapperPath, ...flagsOf(undefined, "another-lease")),
    },
    {
      name: "a process that mentions the wrapper's path and flags",
      start: (old) => old.orphan(...old.agent, old.wrapperPath, ...flagsOf()),
    },
    {
      name: "a script in the wrapper root that is given the wrapper's name",
      start(old) {
        const tool = join(old.stateDir, "tool.mjs");
        copyFileSync(old.wrapperPath, tool);
        return old.orphan(node, tool, "codex-acp-wrapper.mjs");
      },
    },
    {
      name: "a program whose name only begins like Node's",
      start(old) {
        const program = join(old.scene.folder, "nodemon");
        symlinkSync(node, program);
        return old.orphan(program, old.wrapperPath);
      },
    },
  ];
  for (const { name, start } of IMPOSTORS) {
    test(name, async (t) => {
      const old = createPlainState(t);
      const rootPid = await start(old);
      old.writeRecord(rootPid, old.commands.B);

      assert.deepEqual(await stop(old), { outcomes: ["left"], signals: [] });
      assert.ok(await isRunning(rootPid));
    });
  }
});

describe("with live proof", { ...UNIX, concurrency: 2 }, () => {
  test("an agent with no wrapper must agree with its record in command and start time", async (t) => {
    const old = createPlainState(t, "with a space");
    const pid = await old.orphan(...old.agent);
    const [startedAt, quoted] = [Date.now(), old.agent.map((word) => `'${word}'`).join(" ")];
    for (const [command, time, outcome] of [
      [`${quoted} --more`, startedAt, "left"],
      [quoted, startedAt - 3_600_000, "left"],
      [quoted, startedAt + 3_600_000, "left"],
      [quoted, startedAt, "stopped"],
    ]) {
      old.writeRecord(pid, command, time);
      assert.deepEqual((await stop(old)).outcomes, [outcome]);
      assert.equal(await isRunning(pid), outcome === "left");
    }
  });

  test("a wrapper is known through ps, with a space in its path", async (t) => {
    const old = await crashed(t, "A", "with a space");
    const host = await old.scene.host({ ...old.options, agents: {} }, { env: PORTABLE });
    assert.deepEqual(outcomesOf(await host.call("closeSession", { handle: old.handle })), [
      "stopped",
    ]);
    assert.deepEqual(await old.scene.survivors(), []);
  });

  test("legacy: false signals nothing even so, and still resumes", async (t) => {
    const old = await crashed(t, "B");
    const controller = await old.scene.controller({ ...old.options, legacy: false });
    assert.deepEqual(await controller.closeSession({ handle: old.handle }), { trees: [] });

    const handle = await controller.ensureSession(SESSION);
    assert.equal(await say(controller.runtime, handle, "after"), "before;after;");
    assert.ok(await isRunning(old.rootPid));
  });
});

test("a conversation resumes after the Node in its command was removed", UNIX, async (t) => {
  const old = await crashed(t, "A");
  const command = `"${join(old.scene.folder, "removed", "node")}" "${old.wrapperPath}"`;
  write(old.recordPath, JSON.stringify({ ...old.readRecord(), agent_command: command }));
  const controller = await old.scene.controller(old.options);

  const handle = await controller.ensureSession(SESSION);
  assert.equal(await say(controller.runtime, handle, "after"), "before;after;");
  assert.equal(old.readRecord().agent_command, command);
});
