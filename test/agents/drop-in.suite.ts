// Run by run.ts, in the sandbox: what an operator has with the official plugin, on one real Gateway.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { execa } from "execa";
import { PATIENCE_MS } from "../plugin/client.ts";
import { CONFIG, createGateway } from "../plugin/gateway.ts";
import { OPENCLAW } from "../programs/openclaw.ts";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { SLOW } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { startModel } from "./model.ts";
import { CLAUDE, CODEX, GEMINI, settle, VENDORS } from "./vendors.ts";

const home = join(tmpdir(), "drop-in");
const [claude, codex, gemini] = await Promise.all(VENDORS.map(startModel));
const [ownHome, acpx] = [join(home, ".codex"), join(home, ".openclaw/acpx")];
const agentEnv = {
  ...settle(CLAUDE, home, claude.url),
  ...settle(CODEX, home, codex.url),
  ...settle(GEMINI, home, gemini.url),
  OPENAI_API_KEY: "only-a-key",
  TELEGRAM_BOT_TOKEN: "of-the-channel",
  MATRIX_RECOVERY_KEY: "of-the-channel",
  TWILIO_API_KEY: "of-the-channel",
  OPENCLAW_HOOKS_KEY: "of-the-channel",
};
const names = ["claude", "codex", "gemini", "openclaw"];
const gateway = createGateway({
  home,
  port: 18901,
  agents: names,
  agentEnv,
  tokenIn: "OPENCLAW_GATEWAY_TOKEN",
});

/** The manual's own words. */
const readManual = (page) => readFileSync(inPackage(`docs/${page}.md`), "utf8");
const GO_BACK = /^mkdir -p .*codex-home.*\n.*$/m.exec(readManual("plugin"))[0];
const UNINSTALL = /^cd ~\/.openclaw\/acpx.*?(?=^```)/ms.exec(readManual("operating"))[0];
const recordPathOf = (key) => join(acpx, "sessions", `${encodeURIComponent(key)}.json`);
const recordOf = (key) => JSON.parse(readFileSync(recordPathOf(key), "utf8"));
const stop = (key) => gateway.client.call("acpx-lifecycle.stop", { targets: [key] });

/** Runs a task as a child of the main session, and resolves to what its model was asked. */
async function askedOf(model, args) {
  const count = model.requests.length;
  model.willAnswer({ text: "Done." });
  const key = await gateway.runChild("A task.", () => model.requests.length > count, args);
  await until("it is over", async () => (await gateway.leasesOf(key)).at(-1).ending, PATIENCE_MS);
  return model.requests.at(-1);
}

/** Codex with no plugin at all, in the given home. */
async function plainCodex(t, CODEX_HOME, more) {
  const env = { ...agentEnv, CODEX_HOME };
  const options = { agents: { mock: CODEX.command }, agentProcessEnv: env, cwd: gateway.workspace };
  const controller = await createScene(t).controller({ ...options, startupTimeoutMs: PATIENCE_MS });
  const handle = await controller.ensureSession(session(randomUUID(), more));
  codex.willAnswer({ text: "Noted." });
  return async (text) => {
    await say(controller.runtime, handle, text);
    await controller.shutdown();
    return handle.backendSessionId;
  };
}

describe("in place of the official plugin", () => {
  before(async () => {
    const config = readFileSync(join(ownHome, "config.toml"), "utf8");
    writeFileSync(join(ownHome, "config.toml"), `${config}\nrequires_openai_auth = true`);
    await gateway.install();
    const openclaw = {
      name: "openclaw",
      command: [process.execPath, join(OPENCLAW, "openclaw.mjs"), "acp"],
    };
    const agents = Object.fromEntries(
      [...VENDORS, openclaw].map(({ name, command: [command, ...args] }) => [
        name,
        { command, args },
      ]),
    );
    gateway.set(CONFIG, {
      agents,
      permissionMode: "approve-all",
      probeAgent: "codex",
      openClawToolsMcpBridge: true,
    });
    await gateway.start();
  });
  after(() =>
    Promise.all([gateway.stop("SIGKILL"), claude.close(), codex.close(), gemini.close()]),
  );
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-3000)));

  test("Codex works from a key alone, with OpenClaw's model names, and its own home is untouched", async () => {
    assert.match(await gateway.command("/acp doctor"), /healthy: yes/);
    const { model, reasoning } = await askedOf(codex, {
      agentId: "codex",
      model: "openai/gpt-6-sol",
      thinking: "minimal",
    });
    assert.deepEqual([model, reasoning.effort], ["gpt-6-sol", "low"]);
    assert.equal(codex.headers().authorization, "Bearer only-a-key");
    assert.deepEqual(readdirSync(ownHome), ["config.toml"]);
  });

  test("Claude gets its model and effort, even one that it does not list, or the spawn is refused", async () => {
    for (const [provider, name, thinking, effort] of [
      ["anthropic", "claude-sonnet-5", "minimal", "low"],
      ["anthropic", "claude-opus-4-7", "medium", "medium"],
      ["amazon-bedrock", "global.anthropic.claude-sonnet-5", "low", "low"],
    ]) {
      const { model, output_config } = await askedOf(claude, {
        model: `${provider}/${name}`,
        thinking,
      });
      assert.deepEqual([model, output_config.effort], [name, effort]);
    }
    await assert.rejects(
      gateway.spawnChild("A task.", { model: "openai/gpt-6-sol" }),
      /another provider's model/,
    );
  });

  test("/acp model lists Claude's choices if it refuses a name", async () => {
    const key = await gateway.spawn("claude");
    assert.match(
      await gateway.command(`/acp model no-such-one ${key}`),
      /no model "no-such-one". Choose one of: default, .*haiku/,
    );
    await stop(key);
  });

  for (const [agent, model, goesOn] of [
    ["claude", claude, true],
    ["codex", codex, true],
    ["gemini", gemini, false],
  ]) {
    test(
      `after /acp cwd, ${agent} works in the new folder, ${goesOn ? "and remembers" : "and says what is lost"}`,
      agent === "claude" ? {} : SLOW,
      async () => {
        const [key, folder] = [await gateway.spawn(agent), join(gateway.workspace, `of-${agent}`)];
        mkdirSync(folder);
        model.willAnswer({ text: "Noted." }, { shell: "touch made-here" }, { text: "Done." });
        await gateway.say(key, "The word is marmalade.");
        await gateway.command(`/acp cwd ${folder} ${key}`);
        const reply = await gateway.say(key, "Make a file.");
        assert.deepEqual(readdirSync(folder), ["made-here"]);
        assert.equal(/marmalade/.test(model.lastConversation()), goesOn);
        assert.equal(/cannot take a conversation to another folder/.test(reply), !goesOn, reply);
        await stop(key);
      },
    );
  }

  test("what the user deletes from Codex's settings is no longer sent to its model", async () => {
    const [instructions, skill] = [join(ownHome, "AGENTS.md"), join(ownHome, "skills/jam")];
    mkdirSync(skill, { recursive: true });
    writeFileSync(instructions, "Always say quince.");
    writeFileSync(join(skill, "SKILL.md"), "---\nname: jam\ndescription: Makes damson jam.\n---\n");
    const sent = async () =>
      JSON.stringify(await askedOf(codex, { agentId: "codex" })).match(/quince|damson/g);
    assert.deepEqual([...new Set(await sent())].sort(), ["damson", "quince"]);
    for (const path of [instructions, skill]) rmSync(path, { recursive: true });
    assert.equal(await sent(), null);
  });

  test("Gemini gets its model, and its user hears that it has no levels of thinking", async () => {
    const key = await gateway.spawn("gemini");
    await gateway.command(`/acp model google/gemini-3.8-flash ${key}`);
    assert.match(await gateway.command(`/acp set thinking high ${key}`), /no levels of thinking/);
    gemini.willAnswer({ text: "Done." });
    await gateway.say(key, "A task.");
    assert.match(gemini.path(), /gemini-3\.8-flash/);
    await stop(key);
  });

  test("Claude's shell has no credential of the Gateway's, its bridge works, and its late words arrive", async () => {
    const key = await gateway.spawn("claude");
    const automations = { name: "mcp__openclaw-tools__automations", input: { action: "status" } };
    claude.willAnswer({ shell: "env" }, { text: "Seen." });
    await gateway.say(key, "Show your variables.");
    assert.match(claude.lastConversation(), /OPENAI_API_KEY=only-a-key/);
    assert.doesNotMatch(claude.lastConversation(), /GATEWAY_TOKEN|of-the-channel/);
    await until(
      "the bridge is up",
      async () => {
        claude.willAnswer({ text: "Here." });
        await gateway.say(key, "Are you there?");
        return claude.requests.at(-1).tools.some(({ name }) => name === automations.name);
      },
      PATIENCE_MS,
    );
    claude.willAnswer({ call: automations }, { text: "Seen." });
    await gateway.say(key, "List the automations.");
    assert.match(JSON.stringify(claude.requests.at(-1).messages.slice(-2)), /enabled.*jobs/);

    const server = { shell: "perl -e 'sleep 300' >/dev/null 2>&1 &" };
    const job = { shell: "sleep 2", input: { run_in_background: true } };
    claude.willAnswer(server, job, { text: "Started." }, { text: "The build passed." });
    await gateway.say(key, "Build it.");
    const shown = async () =>
      JSON.stringify(await gateway.client.call("chat.history", { sessionKey: key }));
    await until(
      "webchat shows it",
      async () => /The build passed/.test(await shown()),
      PATIENCE_MS,
    );
    await stop(key);
    assert.match(await gateway.command(`/acp status ${key}`), /Stopped with it: .*"perl"/);
    claude.willAnswer({ text: "Yes." });
    assert.equal(await gateway.say(key, "Any news?"), "Yes.");
    await stop(key);
  });

  test("the openclaw agent opens, though there is a bridge", async () => {
    const key = await gateway.spawn("openclaw");
    assert.equal((await gateway.leasesOf(key))[0].state, "open");
    await stop(key);
  });

  test("a Codex session resumes once its wrapper's package is gone, and after the way back", async (t) => {
    const key = await gateway.spawn("codex");
    codex.willAnswer({ text: "Noted." }, { text: "A jam." });
    await gateway.say(key, "The word is marmalade.");
    await stop(key);
    // All that the official plugin would have left otherwise is its wrapper, and no owner file.
    const wrapper = join(acpx, "codex-acp-wrapper.mjs");
    writeFileSync(wrapper, `await import("${home}/removed/codex-acp/dist/index.js");`);
    const command = { agent_command: `${process.execPath} ${wrapper}`, agent_argv: undefined };
    writeFileSync(recordPathOf(key), JSON.stringify({ ...recordOf(key), ...command }));
    rmSync(join(acpx, "owners"), { recursive: true });
    await gateway.say(key, "What was it?");
    assert.match(codex.lastConversation(), /marmalade.*What was it/);
    await stop(key);

    // One more, in the user's own home, as a user who has logged in there has them.
    const login = join(ownHome, "auth.json");
    writeFileSync(login, JSON.stringify({ OPENAI_API_KEY: "the-user's" }));
    const ownId = await (await plainCodex(t, ownHome))("The word is chutney.");
    await execa("sh", ["-ec", GO_BACK], { env: { HOME: home } });
    for (const [resumeSessionId, word] of [
      [recordOf(key).acp_session_id, /marmalade/],
      [ownId, /chutney/],
    ]) {
      await (
        await plainCodex(t, join(acpx, "codex-home"), { resumeSessionId })
      )("And now?");
      assert.match(codex.lastConversation(), word);
    }
  });

  test("the manual's uninstall leaves no key, even after a crash", async () => {
    const holders = async () =>
      (await execa("grep", ["-rl", "only-a-key", join(acpx, "codex-home")], { reject: false }))
        .stdout;
    await gateway.stop("SIGKILL");
    assert.match(await holders(), /auth\.json/);
    await execa("sh", ["-ec", UNINSTALL], { env: { HOME: home } });
    assert.equal(await holders(), "");
  });
});
