// Run by run.ts, in the sandbox. A Gateway is slow to start, so the cases share two.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { execa } from "execa";
import { killBoth, watchdogsOf } from "../support/host.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, statesOf } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { PATIENCE_MS } from "./client.ts";
import { CONFIG, createGateway, MAIN } from "./gateway.ts";

const folder = tmpdir();
const agentFolder = join(folder, "the agent's folder");
const MOCK = {
  command: process.execPath,
  args: [fixture("agent.mjs"), agentFolder, "--ignore-eof", "--ignore-term"],
};

const first = createGateway({ home: join(folder, "first"), port: 18801 });
const second = createGateway({ home: join(folder, "second"), port: 18901 });

async function install(gateway) {
  await gateway.install();
  gateway.set(CONFIG, { agents: { mock: MOCK }, nativeAgents: { copilot: true } });
}

/** A session whose adapter ignores its input's end and SIGTERM, and has left a daemon that does too. */
async function openStubborn(t, gateway) {
  const [scene, key] = [createScene(t), await gateway.spawn()];
  await gateway.say(key, runPrompt(scene.shape("daemon-without-environment")));
  const daemon = await scene.grown();
  const [lease] = await gateway.leasesOf(key);
  const tree = [lease.rootPid, lease.adapterPid, daemon];
  const running = async () => (await Promise.all(tree.map(isRunning))).filter(Boolean).length;
  assert.equal(await running(), 3);
  const gone = () => until("the tree is gone", async () => (await running()) === 0);
  return { scene, key, lease, running, gone };
}

const pidOf = async (gateway, key) => JSON.parse(await gateway.say(key, "info")).pid;

describe("the plugin in a real Gateway", () => {
  before(async () => {
    mkdirSync(agentFolder);
    await install(first);
    await first.start();
  });
  after(() => Promise.all([first.stop("SIGKILL"), second.stop("SIGKILL")]));
  afterEach(
    (t) => t.passed || t.diagnostic(`${first.log.slice(-4000)}\n${second.log.slice(-4000)}`),
  );

  test("installed offline, it is a healthy backend with the binary and the native calls", async () => {
    const report = await first.command("/acp doctor");
    assert.match(report, /runtimeDoctor: ok/);
    assert.match(report, /healthy: yes/);
    assert.match(report, /tracked by the linux back end$/m);
    assert.match(report, /limits on memory and processes are enforced by sampling, because /);
    assert.doesNotMatch(report, /on the Gateway's Node/);
    for (const text of [report, first.log]) assert.match(text, /"nativeAgents" has no effect/);
  });

  test("spawn, a turn, cancel, a turn on the same pid, and close", async (t) => {
    const { scene, key, lease, running, gone } = await openStubborn(t, first);
    const bystander = await scene.bystander();
    assert.equal(await pidOf(first, key), lease.adapterPid);

    const hanging = first.client.send(key, "hang");
    const log = join(agentFolder, "agent.log");
    await until(
      "the turn hangs",
      () => existsSync(log) && readFileSync(log, "utf8").includes("hanging"),
    );
    assert.match(await first.command(`/acp cancel ${key}`), /cancel requested/i);
    await hanging;
    assert.match(readFileSync(log, "utf8"), /hanging\n(session\/cancel\n)+$/);
    assert.equal(await pidOf(first, key), lease.adapterPid);
    assert.equal(await running(), 3);
    assert.match(await first.command(`/acp status ${key}`), /backend: acpx/);

    assert.match(await first.command(`/acp close ${key}`), /closed/i);
    await gone();
    assert.deepEqual(statesOf(await first.leasesOf(key)), ["closed"]);
    await bystander.assertUntouched();
  });

  test("a sessions_spawn child is recorded with its owner, and its tree ends with its run", async () => {
    const key = await first.spawnChild("a task");
    const { sessions, gatewayInstanceId } = await first.client.call("acpx-lifecycle.sessions");
    const row = sessions.find((row) => row.key === key);
    const owner = { ownerSessionKey: MAIN, spawnedBy: MAIN, agentId: "mock", gatewayInstanceId };
    assert.deepEqual(row, { ...row, ...owner });
    await until(
      "its leases are closed",
      async () => {
        const states = statesOf(await first.leasesOf(key));
        return states.length > 0 && states.every((state) => state === "closed");
      },
      90_000,
    );
  });

  test("the methods answer an administrator, also through OpenClaw's CLI, and nobody else", async (t) => {
    const reader = await first.connect(["operator.read", "operator.write"]);
    t.after(() => reader.close());
    for (const name of ["leases", "sessions"]) {
      const method = `acpx-lifecycle.${name}`;
      await assert.rejects(reader.call(method), /operator\.admin/);
      const { stdout } = await first.cli(
        "gateway",
        "call",
        method,
        "--json",
        "--timeout",
        `${PATIENCE_MS}`,
      );
      assert.ok(Array.isArray(JSON.parse(stdout)[name]));
    }
  });

  test("a reload leaks nothing, and the late close spares the successor", async (t) => {
    const { key, lease, gone } = await openStubborn(t, first);
    await first.say(key, "before");

    await first.reload();
    await gone();
    assert.doesNotMatch(first.log, /service stop failed/);

    // Core closes the old runtime's handle only now, on finding that the backend has changed.
    assert.equal(await first.say(key, "after"), "before;after;");
    const leases = await first.leasesOf(key);
    assert.deepEqual(statesOf(leases), ["closed", "open"]);
    assert.deepEqual(leases[1].host, lease.host, "the Gateway did not restart");
    assert.equal(await pidOf(first, key), leases[1].adapterPid);
  });

  test("kill -9 leaves no daemon, the next start reaps what had no wrapper, and conversations resume", async (t) => {
    const [watched, unwatched] = [await openStubborn(t, first), await openStubborn(t, first)];
    await first.say(watched.key, "before");

    await killBoth(
      { pid: unwatched.lease.host.pid, kill: () => first.stop("SIGKILL") },
      unwatched.lease,
    );
    await watched.gone();
    assert.equal(await unwatched.running(), 2);

    // This is where the official plugin keeps its records.
    const record = join("sessions", `${encodeURIComponent(watched.key)}.json`);
    mkdirSync(join(first.workspace, "state", "sessions"), { recursive: true });
    renameSync(join(first.stateDir, "acpx", record), join(first.workspace, "state", record));

    await first.start();
    assert.equal(await first.say(watched.key, "after"), "before;after;");
    assert.deepEqual(statesOf(await first.leasesOf(watched.key)), ["lost", "open"]);
    assert.match(readFileSync(join(first.workspace, "state", record), "utf8"), /before;after;/);
    await unwatched.gone();
    assert.deepEqual(statesOf(await first.leasesOf(unwatched.key)), ["closed"]);
  });

  test("beside another plugin that is the backend, it stands by and says what to do", async () => {
    const other = join(folder, "other-plugin");
    mkdirSync(other);
    const files = {
      "package.json": JSON.stringify({
        name: "acpx",
        type: "module",
        openclaw: { extensions: ["./index.js"] },
      }),
      "openclaw.plugin.json": JSON.stringify({
        id: "acpx",
        activation: { onStartup: true },
        configSchema: { type: "object" },
      }),
      "index.js": `import { registerAcpRuntimeBackend } from "openclaw/plugin-sdk/acp-runtime-backend";
        const runtime = { doctor: async () => ({ ok: true, message: "the other plugin" }) };
        export const register = (api) =>
          api.registerService({ id: "acpx", start: () => registerAcpRuntimeBackend({ id: "acpx", runtime }) });`,
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(other, name), text);
    await install(second);
    second.set("plugins.load.paths", [other]);
    second.set("plugins.entries.acpx.enabled", true);
    await second.start();

    try {
      const remedy = /plugins\.entries\.acpx\.enabled false/;
      assert.match(second.log, remedy);
      await assert.rejects(second.client.call("acpx-lifecycle.leases"), remedy);
      assert.match(await second.command("/acp doctor"), /the other plugin/);
    } finally {
      await second.stop("SIGTERM");
      second.set("plugins.entries.acpx.enabled", false);
      await second.start();
    }
    assert.match(await second.command("/acp doctor"), /tracked by the linux back end/);
  });

  test("two Gateways side by side: one's death and reap leave the other's sessions alone", async (t) => {
    const [ours, theirs] = [await openStubborn(t, first), await openStubborn(t, second)];
    assert.notEqual(ours.lease.gatewayInstanceId, theirs.lease.gatewayInstanceId);
    assert.deepEqual(await second.leasesOf(ours.key), []);

    // Its watchdog dies with it, or no lease would be left for the reap.
    process.kill(theirs.lease.host.pid, "SIGSTOP");
    for (const { pid } of await watchdogsOf(theirs.lease.host.pid)) process.kill(pid, "SIGKILL");
    await second.stop("SIGKILL");
    await theirs.gone();
    const cli = join(second.stateDir, "extensions/acpx-lifecycle/dist/cli/main.js");
    const { stdout } = await execa(process.execPath, [
      cli,
      "reap",
      "--json",
      "--state-dir",
      second.stateDir,
    ]);
    assert.ok(
      stdout.includes(theirs.lease.leaseId) && !stdout.includes(ours.lease.leaseId),
      stdout,
    );
    assert.equal(await ours.running(), 3);
    assert.equal(await pidOf(first, ours.key), ours.lease.adapterPid);

    await first.stop("SIGTERM");
    await ours.gone();
  });
});
