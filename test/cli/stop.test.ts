import assert from "node:assert/strict";
import { once } from "node:events";
import { chownSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { killBoth } from "../support/host.ts";
import { openSession } from "../support/open-session.ts";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { cliIn, settledSnapshot, snapshot } from "./support.ts";

/** Writes a lease's file anew, or a second one if the id changes. */
function forge(scene, { leaseId }, changes) {
  const pathOf = (id) => join(scene.stateDir, "leases", `${id}.json`);
  const lease = { ...JSON.parse(readFileSync(pathOf(leaseId), "utf8")), ...changes };
  writeFileSync(pathOf(lease.leaseId), JSON.stringify(lease));
}

describe("acpx-lifecycle stop", LINUX, () => {
  test("frees a session whose agent ignores everything, and no other", async (t) => {
    const flags = ["--ignore-cancel", "--ignore-term", "--ignore-eof"];
    const { scene, controller, handle, hang, tell } = await openSession(t, flags);
    const bystander = await scene.bystander();
    await controller.ensureSession(session(`${handle.sessionKey}-longer`));
    await tell("a");
    const turn = await hang();

    const { exitCode, stdout } = await cliIn(
      scene,
      "stop",
      handle.sessionKey,
      "--reason",
      "wedged",
    );
    assert.equal(exitCode, 0);
    assert.match(stdout, /^agent:main:acp:one {2}lease \w{8}, stopped\n {2}stopped node/);
    assert.match(
      (await turn.result).error.message,
      /stopped by \S+ \(acpx-lifecycle stop\): wedged/,
    );
    const [stopped, other] = await controller.listLeases();
    assert.deepEqual(
      [stopped.state, stopped.ending.cause, stopped.ending.reason],
      ["closed", "stopped", "wedged"],
    );
    assert.equal(await isRunning(stopped.adapterPid), false);
    assert.ok(await isRunning(other.adapterPid));
    await bystander.assertUntouched();

    const again = await cliIn(scene, "stop", handle.sessionKey, stopped.leaseId);
    assert.equal(again.exitCode, 0);
    assert.match(again.stdout, /Nothing to stop/);
    assert.equal(await tell("b"), "a;b;");
  });

  // Node is in this state for some milliseconds of its death, so Perl plays it for longer.
  for (const [when, script, name] of [
    ["while it is being stopped", "$SIG{TERM} = $leave; syswrite STDOUT, 1; sleep 60", "perl"],
    ["before it is first seen", "syswrite STDOUT, 1; $leave->()", "node"],
  ]) {
    test(`names a program that calls itself MainThread, and begins to die ${when}`, async (t) => {
      const scene = createScene(t);
      const supervisor = await scene.supervisor({ graceMs: 3000 });
      const tree = await supervisor.spawn("perl", [
        "-e",
        `use threads; $0 = "MainThread"; $SIG{TERM} = "IGNORE"; threads->create(sub { sleep 1 for 1..60 });
         my $leave = sub { syscall(${process.arch === "x64" ? 60 : 93}, 0) }; ${script}`,
      ]);
      await once(tree.stdout, "data");
      const [{ leaseId, adapterPid }] = await supervisor.listLeases();
      if (name === "node") {
        const readCommand = () => readFileSync(`/proc/${adapterPid}/cmdline`, "utf8");
        await until("its command is blank", () => readCommand() === "");
      }

      const { stdout } = await cliIn(scene, "stop", leaseId);
      assert.match(stdout, new RegExp(`stopped ${name} \\(${adapterPid}\\)`));
    });
  }

  test("a session's key stops its terminals too, and a terminal's id only that", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t, [], {
      terminal: true,
      permissionMode: "approve-all",
    });
    const command = { command: "perl", args: ["-e", "sleep 100", scene.treeFolder] };
    for (let count = 0; count < 2; count++) await tell(`terminal ${JSON.stringify(command)}`);
    const [agent, first, second] = (await controller.listLeases()).map(({ leaseId }) => leaseId);
    const stop = async (name) =>
      JSON.parse((await cliIn(scene, "stop", "--json", name)).stdout).trees.map(
        ({ leaseId, outcome }) => [leaseId, outcome],
      );

    assert.deepEqual(await stop(first), [[first, "stopped"]]);
    assert.deepEqual(await stop(handle.sessionKey), [
      [agent, "stopped"],
      [second, "stopped"],
    ]);
    assert.deepEqual(await scene.survivors(), []);
    assert.match((await cliIn(scene, "history", first)).stdout, /\(a terminal command\)/);
  });

  test("takes the start of a lease's id, and needs no host", async (t) => {
    const scene = createScene(t);
    const host = await scene.host();
    const daemon = ["perl", "-e", "exit if fork; sleep 100", scene.treeFolder];
    await host.call("say", await host.call("ensureSession", session()), runPrompt(daemon));
    const [lease] = await host.call("listLeases");
    await killBoth(host, lease);
    assert.notDeepEqual(await scene.survivors(), []);

    const { exitCode, stdout } = await cliIn(scene, "stop", "--json", lease.leaseId.slice(0, 8));
    const [{ outcome, ending }] = JSON.parse(stdout).trees;
    assert.deepEqual([exitCode, outcome, ending.cause], [0, "stopped", "stopped"]);
    assert.deepEqual(await scene.survivors(), []);
  });

  test("a dry run, and any unknown or ambiguous name, stop nothing", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t);
    const [lease] = await controller.listLeases();
    const short = lease.leaseId.slice(0, 8);
    forge(scene, lease, { leaseId: `${short}-twin`, sessionKey: "twin\n\x1b[2J", rootPid: 0 });
    const before = await settledSnapshot(scene.stateDir);

    const dry = await cliIn(scene, "stop", "--dry-run", handle.sessionKey);
    assert.equal(dry.exitCode, 0);
    assert.match(dry.stdout, new RegExp(`would stop .*\\(${lease.adapterPid}\\)`));
    for (const { name, error } of [
      { name: short, error: /is ambiguous/ },
      { name: "agent:main:acp:two", error: /No session has the key/ },
      { name: "N", error: /is ambiguous/ },
      { name: "", error: /No session has the key/ },
    ]) {
      const { exitCode, stderr } = await cliIn(scene, "stop", handle.sessionKey, name);
      assert.equal(exitCode, 1);
      assert.match(stderr, error);
      assert.ok(stderr.includes(`${lease.leaseId}  "${handle.sessionKey}"`), stderr);
      assert.ok(stderr.includes(String.raw`${short}-twin  "twin\n\u001b[2J"`), stderr);
    }
    assert.equal((await cliIn(scene, "stop")).exitCode, 2);
    assert.deepEqual(snapshot(scene.stateDir), before);
    assert.equal(await tell("a"), "a;");
    assert.ok(await isRunning(lease.adapterPid));
  });

  test("does not signal a process that has been given the lease's pids", async (t) => {
    const scene = createScene(t);
    const host = await scene.host();
    await host.call("ensureSession", session());
    const [lease] = await host.call("listLeases");
    await killBoth(host, lease);
    await scene.cleared();
    const { pid, assertUntouched } = await scene.bystander({ detached: true });
    forge(scene, lease, { rootPid: pid, adapterPid: pid, processGroupId: pid });

    const { exitCode, stdout } = await cliIn(scene, "stop", "--json", lease.sessionKey);
    assert.deepEqual([exitCode, JSON.parse(stdout).trees[0].outcome], [0, "gone"]);
    await assertUntouched();
  });

  test("leaves another Gateway's lease alone, and says so", async (t) => {
    const { scene: theirs, controller, tell } = await openSession(t);
    const { scene } = await openSession(t);
    const [lease] = await controller.listLeases();
    const file = join("leases", `${lease.leaseId}.json`);
    writeFileSync(join(scene.stateDir, file), readFileSync(join(theirs.stateDir, file)));

    const { exitCode, stdout } = await cliIn(scene, "stop", lease.leaseId);
    assert.equal(exitCode, 3);
    assert.match(stdout, /another Gateway/);
    assert.ok(await isRunning(lease.adapterPid));
    assert.deepEqual([await tell("a"), theirs.agentLog()], ["a;", []]);
  });

  test("joins a host that is closing the same session, whose ending stands", async (t) => {
    const flags = ["--ignore-term", "--ignore-eof"];
    const { scene, controller, handle } = await openSession(t, flags, { eofGraceMs: 600_000 });
    const closing = controller.closeSession({ handle, reason: "done" });
    await until(
      "it is closing",
      async () => (await controller.listLeases())[0].state === "closing",
    );

    const { exitCode, stdout } = await cliIn(scene, "stop", "--json", handle.sessionKey);
    const reports = [JSON.parse(stdout).trees[0], (await closing).trees[0]];
    assert.equal(exitCode, 0);
    for (const { outcome, ending } of reports)
      assert.deepEqual([outcome, ending.cause, ending.reason], ["stopped", "closed", "done"]);
    assert.deepEqual(scene.agentLog(), ["SIGTERM"]);
    assert.deepEqual(await scene.survivors(), []);
    assert.equal(scene.events.filter(({ type }) => type === "finished").length, 1);
  });

  const asRoot = { skip: process.geteuid?.() !== 0 && "needs root" };
  test("as root, writes nothing in another user's state directory", asRoot, async (t) => {
    const { scene, controller, handle } = await openSession(t);
    chownSync(join(scene.stateDir, "instance.json"), 4321, 4321);
    const before = await settledSnapshot(scene.stateDir);

    for (const args of [["stop", handle.sessionKey], ["reap"], ["run"]]) {
      const { exitCode, stderr } = await cliIn(scene, ...args);
      assert.equal(exitCode, 1);
      assert.match(stderr, /belongs to user 4321.*sudo -u '#4321'/);
    }
    for (const args of [["stop", "--dry-run", handle.sessionKey], ["ps"]])
      assert.equal((await cliIn(scene, ...args)).exitCode, 0);
    assert.deepEqual(snapshot(scene.stateDir), before);
    assert.equal(await say(controller.runtime, handle, "a"), "a;");
  });
});

test("a stop is carried out though nobody reads what it says", LINUX, async (t) => {
  const scene = createScene(t);
  const tree = await (await scene.supervisor()).spawn("sleep", ["100"], { key: "sleeper" });
  // It warns of this before it stops anything.
  writeFileSync(join(scene.stateDir, "leases", "damaged.json"), "{");
  const command = [process.execPath, CLI, "stop", "sleeper", "--state-dir", scene.stateDir];
  await execa("sh", ["-c", '"$@" 2>&1 | true', "sh", ...command]);
  assert.equal(await isRunning(tree.pid), false);
});

test("output that cannot be written is a failure", LINUX, async (t) => {
  const command = [process.execPath, CLI, "ps", "--json", "--state-dir", createScene(t).folder];
  const { exitCode, stderr } = await execa("sh", ["-c", '"$@" >/dev/full', "sh", ...command], {
    reject: false,
  });
  assert.equal(exitCode, 1);
  assert.match(stderr, /output could not be written .*ENOSPC/);
});
