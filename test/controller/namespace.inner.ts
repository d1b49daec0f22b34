/** Run by `namespace.test.ts`, where choosing the next pid and mounting harm nobody. */
import assert from "node:assert/strict";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspectState, stopState } from "acpx-lifecycle";
import { execa } from "execa";
import { closeInHardship } from "./hardship.ts";
import { killBoth, killHostAndWrapper, superviseElsewhere } from "../support/host.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session, statesOf } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

assert.ok(process.pid < 10, "this file must run in a pid namespace of its own");

const nextPidIs = (pid) => writeFileSync("/proc/sys/kernel/ns_last_pid", String(pid - 1));
const signalled = (events) => events.filter(({ type }) => type === "signalled");

/** An open lease whose host, root and adapter are all dead, and whose pids are free. */
async function staleLease(scene) {
  nextPidIs(1000);
  const host = await scene.host();
  await host.call("ensureSession", session());
  const [lease] = await host.call("listLeases");
  await killBoth(host, lease);
  const pids = [lease.rootPid, lease.adapterPid];
  await until("the pids are free", () => pids.every((pid) => !existsSync(`/proc/${pid}`)));
  return lease;
}

async function assertReapSignalsNothing(scene) {
  const controller = await scene.controller();
  await controller.reapStartupOrphans();
  assert.deepEqual(signalled(scene.events), []);
  assert.deepEqual(statesOf(await controller.listLeases()), ["lost"]);
}

test("a stranger with the root's pid gets no signal", async (t) => {
  const scene = createScene(t);
  const { rootPid } = await staleLease(scene);
  nextPidIs(rootPid);
  const stranger = await scene.bystander();
  assert.equal(stranger.pid, rootPid);
  await assertReapSignalsNothing(scene);
  await stranger.assertUntouched();
});

test("a stranger with the adapter's pid and group gets no signal", async (t) => {
  const scene = createScene(t);
  const { processGroupId } = await staleLease(scene);
  nextPidIs(processGroupId);
  const stranger = await scene.bystander({ detached: true });
  assert.equal(stranger.pid, processGroupId);
  await assertReapSignalsNothing(scene);
  await stranger.assertUntouched();
});

test("another Gateway's wrapper with the root's pid gets no signal", async (t) => {
  const scene = createScene(t);
  const { rootPid } = await staleLease(scene);
  const processLifecycle = { onBeforeSpawn: () => nextPidIs(rootPid) };
  const other = await scene.controller({ stateDir: join(scene.folder, "other"), processLifecycle });
  const handle = await other.ensureSession(session());
  assert.equal((await other.listLeases())[0].rootPid, rootPid);
  await assertReapSignalsNothing(scene);
  assert.equal(await say(other.runtime, handle, "a"), "a;");
});

test("a new host with the old host's pid reaps", async (t) => {
  const scene = createScene(t);
  nextPidIs(1000);
  const old = await scene.host();
  await old.call(
    "say",
    await old.call("ensureSession", session()),
    runPrompt(scene.shape("daemon")),
  );
  const daemon = await scene.grown();
  await killBoth(old, (await old.call("listLeases"))[0]);

  nextPidIs(old.pid);
  const host = await scene.host();
  assert.equal(host.pid, old.pid);
  await host.call("reapStartupOrphans");

  assert.equal(await isRunning(daemon), false);
  assert.deepEqual(statesOf(await host.call("listLeases")), ["closed"]);
});

test("a new host with the old root's pid signals nothing", async (t) => {
  const scene = createScene(t);
  const { rootPid } = await staleLease(scene);
  nextPidIs(rootPid);
  const host = await scene.host();
  assert.equal(host.pid, rootPid);
  await host.call("reapStartupOrphans");
  assert.deepEqual(signalled(await host.call("events")), []);
  assert.deepEqual(statesOf(await host.call("listLeases")), ["lost"]);
});

test("a full disk at launch gives a clear error, and no process", async (t) => {
  const scene = createScene(t);
  const leases = join(scene.stateDir, "leases");
  mkdirSync(leases, { recursive: true });
  await execa`mount -t tmpfs -o size=16k none ${leases}`;
  scene.defer(() => execa`umount ${leases}`);
  const controller = await scene.controller();
  const handle = await controller.ensureSession(session("before"));
  assert.throws(() => writeFileSync(join(leases, "filler"), Buffer.alloc(65_536)), /ENOSPC/);

  await assert.rejects(
    controller.ensureSession(session()),
    /Cannot write to .*ENOSPC.*Free some space/,
  );
  await controller.closeSession({ handle });

  assert.deepEqual(await scene.survivors(), [], "nor may a full disk keep a tree alive");
});

for (const { name, spoil, cause } of [
  {
    name: "a close on a full disk",
    spoil: (stateDir) => execa({ reject: false })`dd if=/dev/zero of=${stateDir}/filler bs=1M`,
    cause: /the disk is full: ENOSPC/,
  },
  {
    name: "a close on a read-only disk",
    spoil: (stateDir) => execa`mount -o remount,ro,bind ${stateDir}`,
    cause: /the disk is read-only: EROFS/,
  },
]) {
  test(`${name} ends the tree, and names the cause`, async (t) => {
    const scene = createScene(t);
    mkdirSync(scene.stateDir);
    await execa`mount -t tmpfs -o size=200m none ${scene.stateDir}`;
    scene.defer(() => execa`umount --lazy ${scene.stateDir}`);
    await closeInHardship(scene, () => spoil(scene.stateDir), cause);
  });
}

test("an agent that a full disk ends has that as its reason", async (t) => {
  const scene = createScene(t);
  const sessions = join(scene.stateDir, "sessions");
  mkdirSync(sessions, { recursive: true });
  await execa`mount -t tmpfs -o size=16k none ${sessions}`;
  scene.defer(() => execa`umount --lazy ${sessions}`);
  const controller = await scene.controller();
  assert.throws(() => writeFileSync(join(sessions, "filler"), Buffer.alloc(65_536)), /ENOSPC/);

  await assert.rejects(controller.ensureSession(session()), /not be stored \(the disk is full/);
  assert.match((await controller.listLeases())[0].ending.reason, /the disk is full/);
});

test("a state directory on a noexec mount gives the full guarantees", async (t) => {
  const scene = createScene(t);
  mkdirSync(scene.stateDir);
  await execa`mount -t tmpfs -o size=200m,noexec none ${scene.stateDir}`;
  scene.defer(() => execa`umount --lazy ${scene.stateDir}`);
  assert.match((await scene.supervisor()).containment.whyNoBinary, /noexec/);

  for (const end of [
    ({ host }) => host.kill(),
    ({ host, lease }) => killHostAndWrapper(host, lease),
  ]) {
    const command = [
      "sh",
      "-c",
      '"$@"; sleep 100',
      "sh",
      ...scene.shape("daemon-without-environment"),
    ];
    rmSync(join(scene.treeFolder, "ready"), { force: true });
    const started = await superviseElsewhere(scene, { command, eofGraceMs: 0 });
    await scene.grown();
    await end(started);
    await scene.cleared();
  }
});

test("a host that cannot see the boot id is seen from outside, and can be stopped", async (t) => {
  const scene = createScene(t);
  const prefix = [
    "unshare",
    "-m",
    "sh",
    "-c",
    'mount -t proc -o subset=pid proc /proc && exec "$@"',
    "sh",
  ];
  const host = await scene.host({}, { prefix });
  await host.call("ensureSession", session("hidden"));
  const { stateDir } = scene;

  assert.equal((await inspectState({ stateDir })).trees[0].status, "live");
  await stopState({ stateDir, targets: ["hidden"] });
  assert.deepEqual(await scene.survivors(), []);
});

/** A host with no more power than an ordinary user's, whose agent has started an ssh-agent. */
async function hideSshAgent(scene) {
  await execa`mount -t proc -o hidepid=2 proc /proc`;
  await execa({ reject: false })`mount -o remount,hidepid=2,gid=12345 /proc`;
  const prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
  const host = await scene.host(
    { eofGraceMs: 0, agents: { mock: scene.agent("--ignore-eof") } },
    { prefix },
  );
  const handle = await host.call("ensureSession", session());
  const script = `eval $(ssh-agent -a "$0/socket"); while cat /proc/$SSH_AGENT_PID/stat; do sleep 0.02; done
                  echo $SSH_AGENT_PID >"$0/pid"; mv "$0/pid" "$0/ready"`;
  await host.call("say", handle, runPrompt(["sh", "-c", script, scene.treeFolder]));
  return { host, handle, sshAgent: await scene.grown(), lease: (await host.call("listLeases"))[0] };
}

test("a close stops an ssh-agent that hidepid hides", async (t) => {
  const scene = createScene(t);
  const bystander = await scene.bystander();
  const { host, handle, sshAgent } = await hideSshAgent(scene);
  const { trees } = await host.call("closeSession", { handle });
  assert.deepEqual([trees[0].outcome, await isRunning(sshAgent)], ["stopped", false]);
  await bystander.assertUntouched();
});

test("a close is incomplete while the wrapper has a child that nobody can find", async (t) => {
  const scene = createScene(t);
  const { host, handle, sshAgent, lease } = await hideSshAgent(scene);
  for (const pid of [lease.rootPid, host.pid]) await execa`prlimit --nofile=3 --pid=${pid}`;
  const { trees } = await host.call("closeSession", { handle });
  assert.deepEqual([trees[0].outcome, await isRunning(sshAgent)], ["incomplete", true]);
  assert.equal((await (await scene.supervisor()).listLeases())[0].endedAt, undefined);
});

test("as pid 1", async (t) => {
  assert.equal(process.pid, 1);
  const scene = createScene(t);
  const controller = await scene.controller({ graceMs: 600_000 });
  const handle = await controller.ensureSession(session());
  await say(controller.runtime, handle, runPrompt(scene.shape("polite")));
  const child = await scene.grown();
  // Its orphans now come to this process, and Node waits only for the children that it spawned.
  process.kill((await controller.listLeases())[0].rootPid, "SIGKILL");

  await controller.closeSession({ handle });

  assert.ok(existsSync(`/proc/${child}`) && !(await isRunning(child)), "it should be a zombie");
  assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
});
