import assert from "node:assert/strict";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { findWithheld } from "../../plugin/credentials.ts";
import { Launches } from "../../plugin/launches.ts";
import { nearestLevel, readModel } from "../../plugin/models.ts";
import { vendorOf } from "../../plugin/vendors.ts";
import { createScene } from "../support/scene.ts";

const NO_RULES = { withholdEnv: [], passEnv: [] };
process.env.OPENCLAW_GATEWAY_TOKEN = "the-gateway-token";

function setUp(t, files = {}) {
  const { folder, defer } = createScene(t);
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  const launches = new Launches({
    stateDir: folder,
    approvals: { askerFor: () => undefined },
    readOwnConfig: () => ({ rules: NO_RULES, options: {} }),
    readConfigs: () => [{}],
    commandOf: (agent) => [`configured-${agent}`],
  });
  defer(() => launches.stop());
  const { OPENCLAW_GATEWAY_TOKEN } = process.env;
  const prepare = (command, { env, ...more } = {}) =>
    launches.prepare({
      command,
      env: { HOME: folder, OPENCLAW_GATEWAY_TOKEN, ...env },
      mcpServers: [],
      ...more,
    });
  return { folder, prepare, launches };
}

test("the Gateway's credentials are withheld under any name, and nothing else is", () => {
  const withheld = {
    ...{ OPENCLAW_GATEWAY_PASSWORD: "a", TELEGRAM_BOT_TOKEN: "a", SLACK_SIGNING_SECRET: "a" },
    SLACK_SECRET_STAGING: "a",
    ...{ BY_VALUE: "a-resolved-value", BY_REFERENCE: "a", BY_TEMPLATE: "a", DATABASE_URL: "a" },
  };
  const passed = {
    ...{ OPENAI_API_KEY: "a-provider-key", ANTHROPIC_AUTH_TOKEN: "a", GITHUB_TOKEN: "a" },
    ...{
      OPENCLAW_STATE_DIR: "a",
      OPENCLAW_SECRETS_DIR: "a",
      SLACK_CHANNEL: "a",
      DISCORD_BOT_TOKEN: "a",
    },
  };
  const config = {
    gateway: { auth: { mode: "token", token: "a-resolved-value" } },
    hooks: { token: "${BY_TEMPLATE}" },
    channels: {
      slack: { accounts: { work: { botToken: { source: "env", id: "BY_REFERENCE" } } } },
      discord: { voice: { tts: { apiKey: "a-provider-key" } } },
    },
  };
  const rules = { withholdEnv: ["database_url"], passEnv: ["DISCORD_BOT_TOKEN"] };
  assert.deepEqual(findWithheld({ ...withheld, ...passed }, config, rules), Object.keys(withheld));
});

test("a bridge gets what its agent does not, though no command line has it", async (t) => {
  const bridge = {
    ...{
      name: "bridge",
      command: process.execPath,
      args: ["-p", "process.env.OPENCLAW_GATEWAY_TOKEN"],
    },
    env: [{ name: "OPENCLAW_TOOLS_MCP_AGENT_SESSION_KEY", value: "key" }],
  };
  const other = { ...bridge, env: [] };
  const launch = await setUp(t).prepare(["agent"], { mcpServers: [bridge, other] });
  assert.doesNotMatch(JSON.stringify(launch), /the-gateway-token/);
  assert.deepEqual(launch.mcpServers[1], other);
  const [{ command, args, env }] = launch.mcpServers;
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  const { stdout } = await execa(command, args, { env: variables, extendEnv: false });
  assert.equal(stdout, "the-gateway-token");
});

test("OpenClaw's own agent keeps the credentials, and is offered no MCP server", async (t) => {
  const { prepare } = setUp(t);
  const mcpServers = [{ name: "docs", command: "docs", args: [], env: [] }];
  const outcome = async (line) => {
    const launch = await prepare(line.split(" "), { mcpServers });
    return [launch.mcpServers.length, launch.env.OPENCLAW_GATEWAY_TOKEN];
  };
  for (const line of ["openclaw acp", "env A=1 node /opt/openclaw.mjs --profile b acp --url c"]) {
    assert.deepEqual(await outcome(line), [0, "the-gateway-token"]);
  }
  assert.deepEqual(await outcome("/opt/openclaw/opencode acp"), [1, undefined]);
  const namesake = await prepare(["other-agent"], { agent: "openclaw" });
  assert.equal(namesake.env.OPENCLAW_GATEWAY_TOKEN, undefined);
});

const [OWN, GATEWAYS] = [".codex", "acpx/codex-home"];
const loginIn = (home) => ({ [`${home}/auth.json`]: '{"OPENAI_API_KEY":null,"tokens":{}}' });
const talkIn = (home) => ({ [`${home}/sessions/2026/rollout-id-1.jsonl`]: home });
for (const { name, files, key, home, holds } of [
  { name: "a new one, with the user's login", files: loginIn(OWN), key: "k", home: OWN },
  {
    name: "a new one, with a login in a keyring",
    home: OWN,
    files: { [`${OWN}/config.toml`]: 'cli_auth_credentials_store = "keyring"' },
  },
  {
    name: "a new one, with a key that has changed",
    key: "new",
    home: GATEWAYS,
    holds: ["auth.json", /"new"/],
    files: { [`${GATEWAYS}/auth.json`]: '{"OPENAI_API_KEY":"old","acpx-lifecycle":{"version":1}}' },
  },
  {
    name: "a new one, with the login that an earlier release wrote",
    key: "k",
    home: GATEWAYS,
    holds: ["auth.json", /"k","acpx-lifecycle"/],
    files: { [`${GATEWAYS}/auth.json`]: '{"OPENAI_API_KEY":"k"}' },
  },
  ...['{"OPENAI_API_KEY":"theirs","tokens":{}}', '{"OPENAI_API_KEY":"theirs"}'].map((login) => ({
    name: `a new one, beside a login that we did not write: ${JSON.stringify(login)}`,
    key: "k",
    home: GATEWAYS,
    holds: ["auth.json", /theirs/],
    files: { [`${GATEWAYS}/auth.json`]: login },
  })),
  {
    name: "a new one, with a login in the Gateway's",
    key: "k",
    home: GATEWAYS,
    holds: ["auth.json", /tokens/],
    files: loginIn(GATEWAYS),
  },
  {
    name: "a new one, with the user's instructions",
    key: "k",
    home: GATEWAYS,
    holds: ["skills/a/SKILL.md", /mine/],
    files: { [`${OWN}/skills/a/SKILL.md`]: "mine" },
  },
  {
    name: "one of the official plugin's",
    files: { ...loginIn(OWN), ...talkIn(GATEWAYS) },
    home: GATEWAYS,
  },
  { name: "one in the user's home", files: talkIn(OWN), home: OWN },
  {
    name: "one there that only a key can go on with",
    files: talkIn(OWN),
    key: "k",
    home: GATEWAYS,
    holds: ["sessions/2026/rollout-id-1.jsonl", /^\.codex$/],
  },
  {
    name: "one that has gone on since it was copied",
    files: { ...talkIn(OWN), ...talkIn(GATEWAYS) },
    key: "k",
    home: GATEWAYS,
    holds: ["sessions/2026/rollout-id-1.jsonl", /^acpx/],
  },
]) {
  test(`Codex's home for a conversation: ${name}`, async (t) => {
    const { folder, prepare } = setUp(t, files);
    const { env } = await prepare(["codex-acp"], {
      sessionId: "id-1",
      env: { OPENAI_API_KEY: key },
    });
    assert.equal(env.CODEX_HOME ?? join(folder, OWN), join(folder, home));
    if (holds) assert.match(readFileSync(join(folder, home, holds[0]), "utf8"), holds[1]);
  });
}

test("the copy of Codex's settings follows the user's, and what is not a copy stays", async (t) => {
  const mine = ["config.toml", "AGENTS.md", "skills/a/SKILL.md", "skills/b/SKILL.md", "prompts/c"];
  const { folder, prepare, launches } = setUp(t, {
    ...Object.fromEntries(mine.map((name) => [`${OWN}/${name}`, "mine"])),
    [`${GATEWAYS}/skills/installed/SKILL.md`]: "the agent's",
  });
  const launch = () => prepare(["codex-acp"], { env: { OPENAI_API_KEY: "k" } });
  const files = () => readdirSync(join(folder, GATEWAYS), { recursive: true }).sort().join(" ");
  await launch();
  for (const name of ["config.toml", "AGENTS.md", "skills/a", "prompts/c"])
    rmSync(join(folder, OWN, name), { recursive: true });
  mkdirSync(join(folder, OWN, "prompts/c"));
  await launch();
  const installed = "skills/installed skills/installed/SKILL.md";
  assert.equal(
    files(),
    `acpx-lifecycle-copies.json auth.json prompts prompts/c skills skills/b skills/b/SKILL.md ${installed}`,
  );

  await launches.stop();
  assert.equal(files(), `skills ${installed}`);
});

test("a stop removes nothing through a link, nor a login that we did not write", async (t) => {
  const { folder, prepare, launches } = setUp(t, {
    ...loginIn(GATEWAYS),
    [`${OWN}/skills/a`]: "mine",
  });
  await prepare(["codex-acp"], { env: { OPENAI_API_KEY: "k" } });
  rmSync(join(folder, GATEWAYS, "skills"), { recursive: true });
  symlinkSync(join(folder, OWN, "skills"), join(folder, GATEWAYS, "skills"));
  await launches.stop();
  for (const path of [`${OWN}/skills/a`, `${GATEWAYS}/auth.json`])
    assert.ok(existsSync(join(folder, path)), path);
});

test("the official plugin's wrapper is run only while its adapter is there", async (t) => {
  const { folder, prepare } = setUp(t, { "adapter.js": "" });
  const command = ["node", join(folder, "claude-agent-acp-wrapper.mjs")];
  const runWith = async (adapter) => {
    writeFileSync(
      command[1],
      `const bin = ${JSON.stringify(join(folder, adapter))}, npm = "npm-cli.js";`,
    );
    return (await prepare(command)).command;
  };
  assert.deepEqual(await runWith("adapter.js"), command);
  assert.deepEqual(await runWith("removed.js"), ["configured-claude"]);
});

test("a model's name loses its provider, and gives up its level", () => {
  for (const [agent, given, names, thinking] of [
    ["claude", " Anthropic/claude-sonnet-5 ", ["claude-sonnet-5"]],
    ["claude", "openai/gpt-6-sol", []],
    ["claude", "anthropic-vertex/claude-sonnet-5", ["claude-sonnet-5"]],
    ["claude", "amazon-bedrock/arn:aws:bedrock:profile/a", ["arn:aws:bedrock:profile/a"]],
    ["claude", "amazon-bedrock/mistral.mistral-large-3", []],
    ["codex", "azure-openai-responses/gpt-6-sol", ["gpt-6-sol"]],
    ["claude", "arn:aws:bedrock:profile/a", ["arn:aws:bedrock:profile/a"]],
    ["codex", "openai/gpt-6-sol/x-high", ["gpt-6-sol"], "x-high"],
    ["codex", "gpt-6-sol/low", ["gpt-6-sol"], "low"],
    ["opencode", "anthropic/claude-sonnet-5", ["anthropic/claude-sonnet-5", "claude-sonnet-5"]],
  ]) {
    const choice = readModel(given, vendorOf(agent, ["script"]));
    assert.deepEqual([choice.names, choice.thinking], [names, thinking], given);
  }
});

test("each of OpenClaw's levels becomes the nearest that an agent has", () => {
  const wanted = ["off", "minimal", "Medium", "extra high", "max", "adaptive", "lots"];
  assert.deepEqual(
    wanted.map((level) => nearestLevel(level, ["default", "low", "medium", "high", "xhigh"])),
    ["low", "low", "medium", "xhigh", "xhigh", "default", undefined],
  );
});

test("a turn waits for no late text from an agent that is known by its command", async (t) => {
  const { prepare } = setUp(t);
  const launches = await Promise.all([
    prepare(["npx", "claude-agent-acp"]),
    prepare(["gemini", "--acp"], { lateOutputMs: 300 }),
    prepare(["my-script"], { agent: "claude" }),
  ]);
  assert.deepEqual(
    launches.map(({ lateOutputMs }) => lateOutputMs),
    [0, 300, undefined],
  );
});
