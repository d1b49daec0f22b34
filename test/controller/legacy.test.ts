import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { reapState } from "acpx-lifecycle";
import { say, session } from "../support/sessions.ts";
import { LINUX, PORTABLE, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { createOldRelease, flagsOf, KEY, OLD_ID, OLD_LEASE, variablesOf } from "./old-release.ts";
import { write } from "./state-files.ts";

const node = process.execPath;
const SESSION = session(KEY, { agent: "codex" });
const outcomesOf = ({ trees }) => trees.map(({ outcome }) => outcome);
const signalsIn = (events) => events.filter(({ type }) => type === "signalled");

async function reap(old, options = {}) {
  const events = [];
  const report = await reapState({ ...old.options, ...options, onEvent: (e) => events.push(e) });
  return { ...report, signals: signalsIn(events) };
}

async function crashed(t, generation) {
  const old = createOldRelease(t);
  const { handle, crash, rootPid } = await old.run(old.commands[generation]);
  old.writeState(generation, { rootPid });
  await crash();
  assert.equal((await old.scene.survivors()).length, 1, "the old release leaves its agent");
  return { ...old, handle, rootPid };
}

for (const generation of ["C", "B", "A"]) {
  describe(`generation ${generation}`, UNIX, () => {
    test("its orphan is reaped at start-up, and its conversation resumes under a lease", async (t) => {
      const old = await crashed(t, generation);
      const controller = await old.scene.controller(old.options);
      assert.equal(controller.gatewayInstanceId === OLD_ID, generation !== "A");
      assert.deepEqual(outcomesOf(await controller.reapStartupOrphans()), ["stopped"]);
      assert.deepEqual(await old.scene.survivors(), []);
      assert.equal(await isRunning(old.rootPid), false);

      const handle = await controller.ensureSession(SESSION);
      assert.equal(await say(controller.runtime, handle, "after"), "before;after;");
      const { flags, env, pid } = JSON.parse(await say(controller.runtime, handle, "info"));
      const [lease] = await controller.listLeases();
      assert.equal(env.CODEX_HOME, join(old.stateDir, "codex-home"));
      assert.equal(env.OPENCLAW_ACPX_LEASE_ID, lease.leaseId);
      assert.deepEqual(flags, ["--ignore-eof"]);
      assert.equal(old.readRecord().agent_command, old.commands[generation]);

      // The old wrapper is running again, and the scan must not take it for an orphan.
      assert.deepEqual(outcomesOf(await controller.reapStartupOrphans()), []);
      assert.ok(await isRunning(pid));
      await controller.closeSession({ handle });
      assert.deepEqual(await old.scene.survivors(), []);
    });

    test("its orphan is stopped when the session is closed", async (t) => {
      const old = await crashed(t, generation);
      const controller = await old.scene.controller(old.options);
      const report = await controller.closeSession({ handle: old.handle });
      assert.deepEqual(outcomesOf(report), ["stopped"]);
      assert.deepEqual(await old.scene.survivors(), []);
    });

    test("nothing is signalled while its host lives, at start-up or at close", async (t) => {
      const old = createOldRelease(t);
      const { handle, rootPid } = await old.run(old.commands[generation]);
      old.writeState(generation, { rootPid });
      const controller = await old.scene.controller(old.options);

      assert.deepEqual(outcomesOf(await controller.reapStartupOrphans()), ["left"]);
      assert.deepEqual(outcomesOf(await controller.closeSession({ handle })), ["left"]);
      assert.deepEqual(signalsIn(old.scene.events), []);
      assert.ok(await isRunning(rootPid));
    });
  });
}

describe("without live proof there is no signal", UNIX, () => {
  /** Each starts a process, which is then named by a record, and found by the scan if it can be. */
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
    {
      name: "a wrapper that this process is hosting through the older plugin",
      async start(old) {
        const { pid } = spawn(node, [old.wrapperPath, ...flagsOf()], { stdio: "ignore" });
        await until("its agent runs", async () => (await old.scene.survivors()).length > 0);
        return pid;
      },
    },
  ];
  for (const { name, start } of IMPOSTORS) {
    test(name, async (t) => {
      const old = createOldRelease(t);
      const rootPid = await start(old);
      old.writeState("B", { rootPid });
      old.writeRecord(rootPid, old.commands.B);

      const report = await reap(old);
      assert.deepEqual(report.signals, []);
      assert.deepEqual(outcomesOf(report), ["left"]);
      assert.ok(await isRunning(rootPid));
    });
  }

  test("a daemon named by an old lease of another Gateway or state directory", async (t) => {
    const old = createOldRelease(t);
    await old.orphan("env", ...variablesOf("another-gateway"), ...old.agent);
    await old.orphan("env", ...variablesOf(), ...old.agent);
    for (const lease of [{ gatewayInstanceId: "another-gateway" }, { wrapperRoot: "/elsewhere" }]) {
      old.writeState("B", lease);
      assert.deepEqual(await reap(old), { trees: [], signals: [] });
    }
  });

  test("an old wrapper under a wrapper of ours, even if its lease is unreadable", async (t) => {
    const old = await crashed(t, "A");
    const controller = await old.scene.controller(old.options);
    await controller.reapStartupOrphans();
    const handle = await controller.ensureSession(SESSION);
    await say(controller.runtime, handle, "after");
    const [{ leaseId }] = await controller.listLeases();
    write(join(old.stateDir, "leases", `${leaseId}.json`), '{"version":2}');

    assert.deepEqual((await reap(old)).signals, []);
  });
});

describe("with live proof", UNIX, () => {
  test("an agent with no wrapper must agree with its record in command and start time", async (t) => {
    const old = createOldRelease(t, "with a space");
    const pid = await old.orphan(...old.agent);
    const [startedAt, quoted] = [Date.now(), old.agent.map((word) => `'${word}'`).join(" ")];
    for (const [command, time, outcome] of [
      [`${quoted} --more`, startedAt, "left"],
      [quoted, startedAt - 3_600_000, "left"],
      [quoted, startedAt + 3_600_000, "left"],
      [quoted, startedAt, "stopped"],
    ]) {
      old.writeRecord(pid, command, time);
      assert.deepEqual(outcomesOf(await reap(old)), [outcome]);
      assert.equal(await isRunning(pid), outcome === "left");
    }
  });

  test("the scan finds a wrapper that nothing names, through ps and a path with a space", async (t) => {
    const old = createOldRelease(t, "with a space");
    await old.orphan(node, old.wrapperPath);
    const host = await old.scene.host({ ...old.options, agents: {} }, { env: PORTABLE });
    assert.deepEqual(outcomesOf(await host.call("reapStartupOrphans")), ["stopped"]);
    assert.deepEqual(await old.scene.survivors(), []);
  });

  test(
    "a dead wrapper's daemons are stopped, except one that is meant to live",
    LINUX,
    async (t) => {
      const old = createOldRelease(t);
      old.writeState("B");
      const kept = await old.orphan("env", ...variablesOf(), "ACPX_LIFECYCLE_KEEP=1", ...old.agent);
      const leaked = await old.orphan("env", ...variablesOf(), ...old.agent);

      const { trees, signals } = await reap(old);
      assert.deepEqual([...new Set(signals.map(({ process }) => process.pid))], [leaked]);
      assert.deepEqual([trees[0].leaseId, trees[0].spared[0].pid], [OLD_LEASE, kept]);
      assert.deepEqual([await isRunning(kept), await isRunning(leaked)], [true, false]);
    },
  );

  test("an older Gateway that inherited an old lease's environment is left", LINUX, async (t) => {
    const old = createOldRelease(t);
    old.writeState("B");
    const gateway = join(old.scene.folder, "gateway", "gateway.mjs");
    const wrapper = [node, old.wrapperPath, ...flagsOf(OLD_ID, "newer-lease")];
    write(join(dirname(gateway), "agent.json"), JSON.stringify(wrapper));
    copyFileSync(old.wrapperPath, gateway);
    await old.orphan("env", ...variablesOf(), node, gateway);

    const report = await reap(old);
    assert.deepEqual([outcomesOf(report), report.signals], [["left", "left"], []]);
  });
});

describe("old state", UNIX, () => {
  test("legacy: false inherits and cleans up nothing, and still resumes", async (t) => {
    const old = await crashed(t, "B");
    const controller = await old.scene.controller({ ...old.options, legacy: false });
    assert.notEqual(controller.gatewayInstanceId, OLD_ID);
    assert.deepEqual(await controller.reapStartupOrphans(), { trees: [] });
    assert.deepEqual(await controller.closeSession({ handle: old.handle }), { trees: [] });

    const handle = await controller.ensureSession(SESSION);
    assert.equal(await say(controller.runtime, handle, "after"), "before;after;");
    assert.ok(await isRunning(old.rootPid));
  });

  test("a conversation resumes after the Node in its command was removed", async (t) => {
    const old = await crashed(t, "A");
    const command = `"${join(old.scene.folder, "removed", "node")}" "${old.wrapperPath}"`;
    write(old.recordPath, JSON.stringify({ ...old.readRecord(), agent_command: command }));
    const controller = await old.scene.controller(old.options);

    const handle = await controller.ensureSession(SESSION);
    assert.equal(await say(controller.runtime, handle, "after"), "before;after;");
    assert.equal(old.readRecord().agent_command, command);
  });

  test("the database is only read, and its id goes before the older file's", async (t) => {
    const old = createOldRelease(t, "odd ?#% name");
    old.writeState("C");
    write(join(old.scene.folder, "gateway-instance-id"), "superseded\n");
    const before = readFileSync(old.databasePath);

    assert.equal((await old.scene.controller(old.options)).gatewayInstanceId, OLD_ID);
    assert.deepEqual(readFileSync(old.databasePath), before);
    assert.deepEqual(readdirSync(dirname(old.databasePath)), ["openclaw.sqlite"]);
  });

  test("an id that is still in the journal of an open database is found", async (t) => {
    const old = createOldRelease(t);
    old.writeState("C");
    const database = new DatabaseSync(old.databasePath);
    old.scene.defer(() => database.close());
    database.exec(`UPDATE plugin_state_entries SET value_json = '{"instanceId":"journalled"}'`);

    assert.equal((await old.scene.controller(old.options)).gatewayInstanceId, "journalled");
  });

  test("the id is found when the state directory is a link", async (t) => {
    const old = createOldRelease(t);
    old.writeState("B");
    renameSync(old.stateDir, `${old.stateDir}-moved`);
    symlinkSync(`${old.stateDir}-moved`, old.stateDir);

    assert.equal((await old.scene.controller(old.options)).gatewayInstanceId, OLD_ID);
  });

  test("damaged old files are reported and kept, and block nothing", async (t) => {
    const old = createOldRelease(t);
    const paths = [
      old.databasePath,
      join(old.stateDir, "process-leases.json"),
      join(old.scene.folder, "gateway-instance-id"),
    ];
    for (const path of paths) write(path, "\0".repeat(4096));
    const controller = await old.scene.controller(old.options);
    await controller.reapStartupOrphans();

    const handle = await controller.ensureSession(SESSION);
    assert.equal(await say(controller.runtime, handle, "hello"), "hello;");
    const problems = old.scene.events.filter(({ type }) => type === "problem");
    assert.deepEqual(
      problems.map(({ path }) => path),
      paths,
    );
    assert.ok(paths.every(existsSync));
  });
});
