import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { configSchema, readConfig, readStateOptions } from "../../plugin/config.ts";
import { inPackage, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";

const GATEWAY = { stateDir: resolve("gateway"), workspaceDir: resolve("workspace"), config: {} };
const optionsOf = (config, gateway) => readConfig(config, { ...GATEWAY, ...gateway }).options;

test("with no config, it asks, has the official plugin's other defaults, and reads both of its places", () => {
  const { options, asks, warnings } = readConfig(undefined, GATEWAY);
  assert.deepEqual([asks, warnings], [true, []]);
  assert.equal(readConfig({ nonInteractivePermissions: "fail" }, GATEWAY).asks, false);
  assert.deepEqual(options, {
    ...options,
    cwd: GATEWAY.workspaceDir,
    stateDir: join(GATEWAY.stateDir, "acpx"),
    olderStateDirs: [join(GATEWAY.workspaceDir, "state")],
    permissionMode: "approve-reads",
    nonInteractivePermissions: "fail",
    timeoutMs: 120_000,
    divideCgroup: false,
  });
});

test("a configured stateDir is the only one, and the official plugin's wrappers are still the Gateway's", () => {
  const { stateDir, olderStateDirs, gatewayStateDir } = optionsOf({ stateDir: "mine" });
  assert.deepEqual(
    [stateDir, olderStateDirs, gatewayStateDir],
    [resolve("mine"), [], GATEWAY.stateDir],
  );
});

test("the probe agent is the configured one, or else the first allowed", () => {
  const gateway = { config: { acp: { allowedAgents: ["gemini", "codex"] } } };
  assert.equal(optionsOf({}, gateway).probeAgent, "gemini");
  assert.equal(optionsOf({ probeAgent: "claude" }, gateway).probeAgent, "claude");
});

test("a command line is split, while an existing path and every argument stay as they are", (t) => {
  const path = join(createScene(t).folder, "my agent");
  writeFileSync(path, "");
  const args = ["", "a b", `"$(x)" 'y' \\`];
  const agents = { line: { command: `npx -y "some agent"`, args }, path: { command: path, args } };
  assert.deepEqual(optionsOf({ agents }).agents, {
    line: ["npx", "-y", "some agent", ...args],
    path: [path, ...args],
  });
});

test("MCP servers take ACP's shape", () => {
  const { mcpServers } = optionsOf({ mcpServers: { docs: { command: "serve", env: { A: "1" } } } });
  assert.deepEqual(mcpServers, [
    { name: "docs", command: "serve", args: [], env: [{ name: "A", value: "1" }] },
  ]);
});

for (const { key, on, off } of [
  { key: "nativeAgents", on: { copilot: true }, off: { copilot: false } },
  { key: "piSessionCatalog", on: {}, off: { enabled: false } },
]) {
  test(`${key} gets a warning unless it is off`, () => {
    assert.match(
      readConfig({ [key]: on }, GATEWAY).warnings.join(),
      new RegExp(`^"${key}" has no effect`),
    );
    assert.deepEqual(readConfig({ [key]: off }, GATEWAY).warnings, []);
  });
}

test("with every key set, the controller is given each option that is its own, and no other", async (t) => {
  const scene = createScene(t);
  const own = {
    ...{ stateDir: scene.stateDir, cwd: scene.folder, terminal: true, legacy: false, keep: ["a"] },
    keepShared: false,
    ...{ permissionMode: "deny-all", nonInteractivePermissions: "deny", probeAgent: "mock" },
    ...{ graceMs: 1, eofGraceMs: 2, retentionMs: 3, maxFinishedLeases: 4, wrapperPath: WRAPPER },
    ...{
      idleTimeoutMs: 5,
      stallTimeoutMs: 10,
      lateOutputMs: { mock: 0 },
      maxLiveSessions: 6,
      maxMemoryBytes: 2 ** 30,
      maxProcesses: 500,
      closedSessionRetentionMs: 9,
      oomScoreAdj: 7,
    },
  };
  const config = { ...own, timeoutSeconds: 1, agents: {}, mcpServers: {}, nativeAgents: {} };
  const off = {
    pluginToolsMcpBridge: false,
    openClawToolsMcpBridge: false,
    piSessionCatalog: {},
    withholdEnv: [],
    passEnv: [],
  };
  assert.deepEqual(
    Object.keys({ ...config, ...off }).sort(),
    Object.keys(configSchema.shape).sort(),
  );

  const options = optionsOf({ ...config, ...off });
  assert.deepEqual(options, { ...options, ...own });
  await scene.controller(options);
  assert.deepEqual(
    scene.events.filter(({ reason }) => reason.includes("not an option")),
    [],
  );
});

test("the commands find the state directory even if the service would refuse the config", () => {
  const { stateDir, legacy } = readStateOptions(
    {
      stateDir: resolve("mine"),
      legacy: false,
      graceMs: 3000,
      mcpServers: { docs: { command: "serve", env: { KEY: { source: "env", id: "KEY" } } } },
    },
    GATEWAY,
  );
  assert.deepEqual([stateDir, legacy], [resolve("mine"), false]);
});

test("a relative stateDir gets a warning, as does whatever makes OpenClaw ask for the official plugin", () => {
  assert.match(readConfig({ stateDir: "mine" }, GATEWAY).warnings.join(), /is relative/);
  const warningsWith = (acp) => readConfig({}, { ...GATEWAY, config: { acp } }).warnings.join();
  for (const acp of [{ enabled: true }, { backend: "acpx" }, { dispatch: { enabled: true } }])
    assert.match(warningsWith(acp), /plugins doctor/);
  assert.equal(warningsWith({ enabled: true, backend: "other" }), "");
});

test("a bad key or value is named", () => {
  assert.throws(() => optionsOf({ graceMS: 1 }), /graceMS/);
  for (const key of [
    "graceMs",
    "idleTimeoutMs",
    "maxLiveSessions",
    "maxMemoryBytes",
    "maxProcesses",
    "oomScoreAdj",
  ])
    assert.throws(() => optionsOf({ [key]: -1 }), new RegExp(key));
  assert.throws(
    () => optionsOf({ withholdEnv: ["SLACK_*"] }),
    /withholdEnv.*whole name|whole name.*withholdEnv/s,
  );
  assert.throws(() => optionsOf({ withholdEnv: ["A"], passEnv: ["a"] }), /in both/);
  assert.throws(() => optionsOf({ agents: { mine: { command: " " } } }), /agents\.mine\.command/);
});

test("grace periods that would outlast the Gateway's limit on stop are refused", () => {
  assert.throws(
    () => optionsOf({ graceMs: 1501 }),
    /eofGraceMs \(1500\) plus graceMs \(1501\).*3000/,
  );
  assert.equal(optionsOf({ graceMs: 3000, eofGraceMs: 0 }).graceMs, 3000);
});

test("the manifest offers exactly the keys that are read", () => {
  const manifest = JSON.parse(readFileSync(inPackage("openclaw.plugin.json"), "utf8"));
  assert.deepEqual(Object.keys(manifest.configSchema.properties), Object.keys(configSchema.shape));
});
