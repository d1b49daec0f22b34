// Run by run.ts, in the sandbox: what an operator does, on one real Gateway.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { inspectState } from "acpx-lifecycle";
import { execa } from "execa";
import { fixture, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt } from "../support/sessions.ts";
import { AS_USER } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { PATIENCE_MS } from "./client.ts";
import { CONFIG, createGateway } from "./gateway.ts";

const home = join(tmpdir(), "operator");
const [agentFolder, stateDir] = [join(home, "agent"), join(home, "not the default")];
/** The manual's own words. */
const INSTALL_PATCH = /^echo '(.*?)' \|\s+openclaw config patch --stdin/ms.exec(
  readFileSync(inPackage("docs/plugin.md"), "utf8"),
)[1];

// Like any ordinary user, this Gateway cannot signal another user's process.
const gateway = createGateway({
  home,
  port: 19001,
  prefix: ["setpriv", "--bounding-set=-kill"],
});
const hasOtherUsers = !(await execa(AS_USER[0], [...AS_USER.slice(1), "true"], { reject: false }))
  .failed;

const lifecycle = async (...args) => (await gateway.cli("acpx-lifecycle", ...args)).stdout;
const infoOf = async (key) => JSON.parse(await gateway.say(key, "info"));
const statusOf = (key) => gateway.command(`/acp status ${key}`);
const eventually = (what, check) => until(what, check, PATIENCE_MS);
const finishedEvents = (client) => client.events("plugin.acpx-lifecycle.finished");

async function wedge(key) {
  const log = join(agentFolder, "agent.log");
  writeFileSync(log, "");
  const turn = gateway.client.send(key, "hang");
  await eventually("the turn hangs", () => readFileSync(log, "utf8").includes("hanging"));
  return { turn };
}

const changeLimit = (name, value) => gateway.change(`${CONFIG}.${name}`, value);

describe("an operator of a real Gateway", () => {
  before(async () => {
    mkdirSync(agentFolder);
    writeFileSync(join(home, "install.json5"), INSTALL_PATCH);
    await gateway.cli("config", "patch", "--file", join(home, "install.json5"));
    await gateway.install();

    const args = [
      fixture("agent.mjs"),
      agentFolder,
      "--ignore-cancel",
      "--ignore-term",
      "--ignore-eof",
    ];
    const bridges = { pluginToolsMcpBridge: true, openClawToolsMcpBridge: true };
    const config = { stateDir, ...bridges, agents: { mock: { command: process.execPath, args } } };
    gateway.set("plugins.load.paths", [fixture("tool-plugin")]);
    gateway.set(CONFIG, config);
    await gateway.start();
  });
  after(() => gateway.stop("SIGKILL"));
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-4000)));

  test("after the documented install, OpenClaw's doctor and ours find nothing", async () => {
    assert.doesNotMatch((await gateway.cli("plugins", "doctor")).stdout, /requires the ACPX/);
    assert.equal((await lifecycle("doctor")).match(/^ok /gm).length, 6);
    assert.match(await gateway.command("/acp doctor"), /healthy: yes/);
    assert.doesNotMatch(gateway.log, /acpx-lifecycle: (problem|With acp)/);
  });

  test("frees a wedged agent with stop, resumes its conversation, and reads the cause in history", async () => {
    const key = await gateway.spawn();
    await gateway.say(key, "before");
    const { turn } = await wedge(key);
    const [lease] = await gateway.leasesOf(key);
    assert.match(await lifecycle("ps"), new RegExp(`^${key} .*busy for`, "m"));

    assert.match(await lifecycle("stop", key, "--reason", "wedged"), /, stopped$/m);
    const cause = /stopped by .* \(openclaw acpx-lifecycle stop\): wedged/;
    assert.match((await turn).text, cause);
    assert.equal(await isRunning(lease.adapterPid), false);
    assert.match(await statusOf(key), cause);

    assert.equal(await gateway.say(key, "after"), "before;after;");
    assert.match(await lifecycle("history", key), cause);
    const { trees } = JSON.parse(await lifecycle("reap", "--json"));
    assert.deepEqual(
      trees.map(({ outcome }) => outcome),
      ["hosted"],
    );
    await assert.rejects(lifecycle("stop", "nobody"), { exitCode: 1, stderr: /No session has/ });
    assert.ok(!existsSync(join(gateway.stateDir, "acpx")));
  });

  test("the stop method and the lease events are an administrator's alone", async (t) => {
    const reader = await gateway.connect(["operator.read", "operator.write"]);
    t.after(() => reader.close());
    const key = await gateway.spawn();
    const { turn } = await wedge(key);
    const [{ leaseId, adapterPid }] = await gateway.leasesOf(key);
    const stop = (params, client = gateway.client) => client.call("acpx-lifecycle.stop", params);

    await assert.rejects(stop({ targets: [key] }, reader), /operator\.admin/);
    await assert.rejects(stop({}), /targets/);
    await assert.rejects(stop({ targets: [key], stateDir: "/" }), /stateDir/);
    await assert.rejects(stop({ targets: [key, "nobody"] }), /No session has/);
    assert.equal((await stop({ targets: [key], dryRun: true })).trees.length, 1);
    assert.ok(await isRunning(adapterPid));

    const { trees } = await stop({ targets: [leaseId.slice(0, 8)], reason: "by method" });
    assert.deepEqual([trees[0].outcome, trees[0].ending.cause], ["stopped", "stopped"]);
    assert.match((await turn).text, /stopped by .* \(acpx-lifecycle\.stop\): by method/);
    const ours = () => finishedEvents(gateway.client).filter((event) => event.leaseId === leaseId);
    await eventually("the event comes", () => ours().length > 0);
    await reader.call("health");
    assert.deepEqual(
      [ours().map(({ ending }) => ending.reason), finishedEvents(reader)],
      [["by method"], []],
    );
  });

  test("a crash is a warning in the log and shows in /acp status, and its stderr only in history", async () => {
    const key = await gateway.spawn();
    await gateway.say(key, "a");
    assert.match(await statusOf(key), /The agent is running, with \d+ MiB/);
    const [{ leaseId }] = await gateway.leasesOf(key);
    assert.equal((await gateway.client.send(key, "exit 9 last words")).state, "error");

    assert.match(await statusOf(key), /The agent is not running: it exited with code 9/);
    const lines = readFileSync(join(home, "gateway.log"), "utf8").split("\n");
    const line = lines.find((text) => text.includes(`openclaw acpx-lifecycle history ${leaseId}`));
    assert.match(line, /exited with code 9.*"logLevelName":"WARN"/);
    const ours = [
      lines.filter((text) => text.includes("acpx-lifecycle: ")),
      finishedEvents(gateway.client),
    ];
    assert.doesNotMatch(JSON.stringify(ours), /last words/);
    assert.match(await lifecycle("history", leaseId), /│ exit 9 last words/);
  });

  test("a session is known by its label, and its user is told of a hog that the cap has stopped", async () => {
    const [key] = /agent:mock:acp:[\w-]+/.exec(
      await gateway.command("/acp spawn mock --mode persistent --thread off --label api-fix"),
    );
    const ps = async (name) =>
      (await inspectState({ stateDir, target: name })).sessions.map((row) => row.key);
    await eventually("it has its label", async () => (await ps("api-fix"))[0] === key);
    await gateway.client.call("sessions.patch", { key, label: "renamed" });
    await eventually("it has its new label", async () => (await ps("renamed"))[0] === key);

    await changeLimit("maxMemoryBytes", 250 * 2 ** 20);
    await gateway.say(key, runPrompt(["perl", fixture("eater.pl"), agentFolder, "300"]));
    const told = /perl.* was stopped for using too much memory.*The agent goes on/;
    const transcript = async () =>
      JSON.stringify(await gateway.client.call("chat.history", { sessionKey: key }));
    await eventually("its user has been told", async () => told.test(await transcript()));
    assert.deepEqual(
      (await gateway.leasesOf(key)).map(({ state }) => state),
      ["open"],
    );

    // A limit that is removed is off again.
    await changeLimit("maxMemoryBytes", undefined);
    const pid = await gateway.say(
      key,
      runPrompt(["perl", fixture("eater.pl"), agentFolder, "300"]),
    );
    await eventually("it has its memory", () => existsSync(join(agentFolder, `hog.${pid}`)));
    await gateway.say(key, "a");
    const { trees } = await gateway.client.call("acpx-lifecycle.stop", { targets: ["renamed"] });
    assert.ok(trees[0].stopped.some((each) => each.pid === Number(pid)));
  });

  test("a real MCP client gets the Gateway's tools through the bridges, as each session", async () => {
    async function withBridge(key, name, use) {
      const { command, args, env } = (await infoOf(key)).mcpServers.find(
        (each) => each.name === name,
      );
      const variables = {
        ...gateway.bareEnv,
        ...Object.fromEntries(env.map((each) => [each.name, each.value])),
      };
      const client = new Client({ name: "test", version: "1" });
      await client.connect(new StdioClientTransport({ command, args, env: variables, cwd: home }), {
        timeout: PATIENCE_MS,
      });
      return use(client).finally(() => client.close());
    }
    const toolsOf = async (client) => (await client.listTools()).tools.map(({ name }) => name);

    const keys = [await gateway.spawn(), await gateway.spawn()];
    // The second one's servers are those of a resumed session.
    await gateway.say(keys[1], "a");
    await gateway.client.call("acpx-lifecycle.stop", { targets: [keys[1]] });
    for (const key of keys) {
      await withBridge(key, "openclaw-plugin-tools", async (client) => {
        assert.deepEqual(await toolsOf(client), ["who_am_i"]);
        assert.equal(
          (await client.callTool({ name: "who_am_i", arguments: {} })).content[0].text,
          key,
        );
      });
    }
    assert.deepEqual(await withBridge(keys[0], "openclaw-tools", toolsOf), ["automations"]);
  });

  test(
    "a tree that cannot be cleared is in the Gateway's health until it is gone",
    { skip: !hasOtherUsers && "needs root" },
    async (t) => {
      const [scene, key] = [createScene(t), await gateway.spawn()];
      const pid = Number(
        await gateway.say(
          key,
          runPrompt([...AS_USER, "perl", "-e", "sleep 900", scene.treeFolder]),
        ),
      );
      await until("it is another user's", () =>
        /^Uid:\s+65534/m.test(readFileSync(`/proc/${pid}/status`, "utf8")),
      );
      const [{ leaseId }] = await gateway.leasesOf(key);
      const errors = async () =>
        JSON.stringify(
          (await gateway.client.call("health", { probe: true })).plugins?.errors ?? [],
        );
      assert.equal(await errors(), "[]");

      await gateway.command(`/acp close ${key}`);
      await eventually("health has it", async () => (await errors()).includes(leaseId));
      // Without a probe, OpenClaw answers from a copy that is up to a minute old.
      let shown;
      await eventually("the command shows it", async () => {
        const { stdout } = await gateway.cli("health", "--json", "--timeout", `${PATIENCE_MS}`);
        shown = JSON.parse(stdout).plugins?.errors[0]?.error;
        return shown?.includes(leaseId);
      });
      assert.ok(!shown.includes(key), "health is not only for administrators");

      await gateway.reload();
      await eventually("health has it again", async () => (await errors()).includes(leaseId));
      process.kill(pid, "SIGKILL");
      await eventually("health is clear", async () => (await errors()) === "[]");
    },
  );

  test("a new limit applies at once and stops no agent; an idle one is released, and resumes", async () => {
    const [idle, busy] = [await gateway.spawn(), await gateway.spawn()];
    await gateway.say(idle, "before");
    const { turn } = await wedge(busy);
    const [{ adapterPid }] = await gateway.leasesOf(idle);

    await changeLimit("retentionMs", 86_400_000);
    assert.equal((await infoOf(idle)).pid, adapterPid);
    await changeLimit("idleTimeoutMs", 1000);
    await eventually(
      "it is released",
      async () => (await gateway.leasesOf(idle))[0].ending?.cause === "idle",
    );
    assert.equal(await isRunning(adapterPid), false);
    assert.match(await statusOf(idle), /not running: it was released for being idle/);
    assert.equal(await gateway.say(idle, "after"), "before;after;");

    await changeLimit("idleTimeoutMs", undefined);
    const [lease, ...others] = await gateway.leasesOf(busy);
    assert.deepEqual([lease.state, others, await isRunning(lease.adapterPid)], ["open", [], true]);
    const params = JSON.stringify({ targets: [busy], reason: "stuck" });
    await gateway.cli(
      "gateway",
      "call",
      "acpx-lifecycle.stop",
      "--params",
      params,
      "--timeout",
      `${PATIENCE_MS}`,
    );
    await turn;
  });
});
