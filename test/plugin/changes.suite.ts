// Run by run.ts, in the sandbox: changes of config, reloads and restarts, on one real Gateway.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fixture } from "../support/paths.ts";
import { scriptPrompt } from "../support/sessions.ts";
import { SLOW } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { PATIENCE_MS } from "./client.ts";
import { CONFIG, createGateway } from "./gateway.ts";

const home = join(tmpdir(), "changes");
const agentFolder = join(home, "agent");
const [LOG, GO] = [join(agentFolder, "agent.log"), join(agentFolder, "go")];
const mock = (...flags) => ({
  command: process.execPath,
  args: [fixture("agent.mjs"), agentFolder, "--has-settings", ...flags],
});
/** Core cuts off what is pending on a plugin five seconds after it has retired that. */
const PAST_RETIREMENT_MS = 7000;

const gateway = createGateway({
  home,
  port: 19101,
  agents: ["mock", "added"],
  agentEnv: { NODE_OPTIONS: `--import=${fixture("older-openclaw.mjs")}` },
});
const eventually = (what, check) => until(what, check, PATIENCE_MS);
const infoOf = async (key) => JSON.parse(await gateway.say(key, "info"));
const rowOf = async (key) =>
  (await gateway.client.call("acpx-lifecycle.sessions")).sessions.find((row) => row.key === key);

/** Begins a turn that goes on until the function that this resolves to is called. */
async function beginTurn(send) {
  writeFileSync(LOG, "");
  writeFileSync(GO, "");
  const begun = send(scriptPrompt({ until: GO }, "finished"));
  await eventually("the turn runs", () => readFileSync(LOG, "utf8").includes("scripted"));
  return () => (writeFileSync(GO, "go"), begun);
}

describe("a real Gateway's ordinary day", () => {
  before(async () => {
    mkdirSync(agentFolder);
    await gateway.install();
    gateway.set("plugins.load.paths", [fixture("tool-plugin")]);
    gateway.set(CONFIG, { agents: { mock: mock() }, graceMs: 2000 });
    await gateway.start();
  });
  after(() => gateway.stop("SIGKILL"));
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-5000)));

  test("a config that kept the plugin from starting can be corrected with no restart", async () => {
    await assert.rejects(gateway.client.call("acpx-lifecycle.leases"), /graceMs \(2000\)/);
    await gateway.cli("config", "unset", `${CONFIG}.graceMs`);
    await eventually("the change applies", () => gateway.log.includes("hot reload applied"));
    assert.match(await gateway.command("/acp doctor"), /healthy: yes/);
  });

  test("doctor names a part that this OpenClaw lacks, and what that costs", async () => {
    const lines = (await gateway.command("/acp doctor")).match(/This OpenClaw has no.*/g);
    assert.equal(lines.length, 1);
    assert.match(lines[0], /resolveApprovalOverGateway.*stays until it expires/);
  });

  test(
    "an upgrade waits for a turn and for a child's, and the conversation goes on",
    SLOW,
    async () => {
      const key = await gateway.spawn();
      await gateway.say(key, "before");
      const finish = await beginTurn((text) => gateway.say(key, text));
      const childsTurn = join(agentFolder, "child");
      const countTurns = () => readFileSync(LOG, "utf8").split("scripted").length;
      const count = countTurns();
      const task = scriptPrompt({ until: childsTurn }, "finished too");
      const child = await gateway.runChild(task, () => countTurns() > count);

      const upgrade = gateway.install();
      await eventually("the reload waits", async () => !(await gateway.isReady()));
      assert.equal(await finish(), "finished");
      await setTimeout(PAST_RETIREMENT_MS);
      writeFileSync(childsTurn, "go");
      // OpenClaw can take its own write to the config for a newer change, if it hears of that as it waits.
      await upgrade.catch(({ stderr }) => {
        assert.match(
          stderr,
          /superseded by a newer runtime config.*plugins reload acpx-lifecycle/s,
        );
        return gateway.reload();
      });
      await eventually("the reload is done", gateway.isReady);

      const { messages } = await gateway.client.call("chat.history", { sessionKey: child });
      assert.match(JSON.stringify(messages.at(-1)), /"assistant".*finished too/);
      assert.equal(await gateway.say(key, "after"), "before;after;");
      const [first, second] = await gateway.leasesOf(key);
      assert.deepEqual(
        [first.ending.cause, second.state, second.host],
        ["shutdown", "open", first.host],
      );
    },
  );

  test("another plugin's reload costs nothing", async () => {
    // Core would replace this plugin too, if its config had changed since it was loaded.
    await gateway.reload();
    const key = await gateway.spawn();
    const { pid } = await infoOf(key);
    const finish = await beginTurn((text) => gateway.say(key, text));
    await gateway.change("plugins.entries.tool-plugin.enabled", false);
    await setTimeout(PAST_RETIREMENT_MS);
    assert.deepEqual([await finish(), (await infoOf(key)).pid], ["finished", pid]);
  });

  test("a change to any key of ours ends no turn and no agent, and applies to the next launch", async () => {
    const key = await gateway.spawn();
    const { pid } = await infoOf(key);
    const finish = await beginTurn((text) => gateway.say(key, text));
    await gateway.change(CONFIG, {
      agents: { mock: mock("--changed"), added: mock("--added") },
      mcpServers: { docs: { command: "serve", env: { KEY: "${DO_NOT_TRACK}" } } },
      ...{
        timeoutSeconds: 180,
        withholdEnv: ["FIXTURE_SECONDS"],
        keep: ["mine"],
        cwd: agentFolder,
      },
    });
    await setTimeout(PAST_RETIREMENT_MS);
    assert.deepEqual([await finish(), (await infoOf(key)).pid], ["finished", pid]);

    const added = await gateway.spawn("added");
    const { flags, mcpServers, env } = await infoOf(added);
    assert.deepEqual(
      [
        flags.at(-1),
        mcpServers[0].env,
        env.FIXTURE_SECONDS,
        (await gateway.leasesOf(added))[0].keep,
      ],
      ["--added", [{ name: "KEY", value: "1" }], undefined, ["mine"]],
    );
    await gateway.client.call("acpx-lifecycle.stop", { targets: [key] });
    assert.equal((await infoOf(key)).flags.at(-1), "--changed");
  });

  test("a bad value changes nothing, and a new stateDir says that it needs a restart", async () => {
    const key = await gateway.spawn();
    const { pid } = await infoOf(key);
    for (const [name, value, said] of [
      ["graceMs", 2000, /new config is not applied.*graceMs \(2000\)/],
      ["wrapperPath", "/no/such/file", /new config is not applied.*does not exist/],
      ["stateDir", join(home, "elsewhere"), /"stateDir" has changed, which needs a restart/],
    ]) {
      await gateway.change(`${CONFIG}.${name}`, value);
      assert.match(await gateway.command("/acp doctor"), said);
      assert.match(gateway.log, said);
      await gateway.change(`${CONFIG}.${name}`, undefined);
    }
    assert.doesNotMatch(await gateway.command("/acp doctor"), /not applied|needs a restart/);
    assert.equal((await infoOf(key)).pid, pid);
  });

  test("after a restart by SIGUSR2, turns work, and a reset that core made with no handle holds", async () => {
    const [kept, reset, moved] = [
      await gateway.spawn(),
      await gateway.spawn(),
      await gateway.spawn(),
    ];
    for (const key of [kept, reset, moved]) {
      await gateway.command(`/acp set-mode plan ${key}`);
      await gateway.command(`/acp model large ${key}`);
      await gateway.say(key, "before");
    }
    const { host } = (await gateway.leasesOf(kept))[0];
    await gateway.restartInPlace();

    assert.equal((await rowOf(kept)).closed, false);
    for (const key of [reset, moved])
      assert.match(await gateway.command(`/acp reset-options ${key}`), /Reset/);
    await gateway.command(`/acp cwd ${home} ${moved}`);
    assert.deepEqual((await infoOf(kept)).settings, { mode: "plan", model: "large" });
    for (const key of [reset, moved]) {
      assert.deepEqual((await infoOf(key)).settings, { mode: "ask", model: "small" });
      assert.equal(await gateway.say(key, "after"), "before;after;");
    }
    assert.deepEqual((await gateway.leasesOf(kept)).at(-1).host, host);
  });

  test(
    "sessions stay open through a restart, and one that was marked closed is not pruned",
    SLOW,
    async () => {
      const [open, marked, closed] = [
        await gateway.spawn(),
        await gateway.spawn(),
        await gateway.spawn(),
      ];
      for (const key of [open, marked, closed]) await gateway.say(key, "before");
      await gateway.command(`/acp close ${closed}`);
      await gateway.stop("SIGTERM");
      const pathOf = (key) =>
        join(gateway.stateDir, "acpx/sessions", `${encodeURIComponent(key)}.json`);
      const read = (key) => JSON.parse(readFileSync(pathOf(key), "utf8"));
      assert.equal(read(open).closed, false);
      // As the last release left each session at a shutdown.
      writeFileSync(
        pathOf(marked),
        JSON.stringify({ ...read(marked), closed: true, closed_at: read(marked).last_used_at }),
      );

      await gateway.cli("acpx-lifecycle", "prune", "--older-than", "1s");
      assert.deepEqual([open, marked, closed].map(pathOf).map(existsSync), [true, true, false]);
      gateway.set(`${CONFIG}.closedSessionRetentionMs`, 0);
      await gateway.start();
      await eventually("it is open again", async () => !(await rowOf(marked)).closed);
      for (const key of [open, marked])
        assert.equal(await gateway.say(key, "after"), "before;after;");
    },
  );
});
