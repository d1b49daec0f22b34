import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { packedPath } from "../package/pack.ts";
import { OPENCLAW } from "../programs/openclaw.ts";
import { until } from "../support/wait.ts";
import { connect, PATIENCE_MS } from "./client.ts";

export const MAIN = "agent:main:main";
export const CONFIG = "plugins.entries.acpx-lifecycle.config";

/** Once a minute OpenClaw closes each child that has no task, even one that it is still spawning. */
const SWEPT = "orphaned-parent-task-cleanup";

const SWITCHES =
  `NO_AUTO_UPDATE DISABLE_BONJOUR NO_RESPAWN DISABLE_BUNDLED_PLUGINS SKIP_CHANNELS SKIP_CRON
  SKIP_GMAIL_WATCHER SKIP_CANVAS_HOST SKIP_BROWSER_CONTROL_SERVER SKIP_STARTUP_MODEL_PREWARM`.split(
    /\s+/,
  );
const TOOLS = [
  ...["sessions_list", "sessions_spawn"],
  // `sessions_spawn` refuses an ACP child to a caller that lacks these.
  ...["apply_patch", "exec", "fs_delete", "fs_move", "fs_write", "shell", "spawn"],
];

/** A real OpenClaw with no model, and a home, an environment and an empty npm cache of its own. `tokenIn` names a variable that has its token, in place of the config. */
export function createGateway({
  home,
  port,
  agents = ["mock"],
  prefix = [],
  agentEnv = {},
  tokenIn,
  hasChannels = false,
}) {
  const [stateDir, workspace, token] = [
    join(home, ".openclaw"),
    join(home, "workspace"),
    randomUUID(),
  ];
  const configFile = join(stateDir, "openclaw.json");
  for (const folder of [stateDir, workspace, join(home, "elsewhere")])
    mkdirSync(folder, { recursive: true });
  writeFileSync(
    configFile,
    JSON.stringify(configOf({ home, port, token: tokenIn ? undefined : token, workspace, agents })),
  );

  const launcher = join(OPENCLAW, "openclaw.mjs");
  const bareEnv = {
    // All Gateways share it, and so the code that OpenClaw has compiled.
    TMPDIR: tmpdir(),
    PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
    DO_NOT_TRACK: "1",
    // On a busy machine, one OpenClaw command can outlast a fixture's usual life.
    FIXTURE_SECONDS: "1800",
    npm_config_offline: "true",
    ...Object.fromEntries(SWITCHES.map((name) => [`OPENCLAW_${name}`, "1"])),
  };
  const env = {
    ...bareEnv,
    ...(hasChannels && {
      OPENCLAW_DISABLE_BUNDLED_PLUGINS: undefined,
      OPENCLAW_SKIP_CHANNELS: undefined,
    }),
    ...agentEnv,
    ...(tokenIn && { [tokenIn]: token }),
    HOME: home,
    OPENCLAW_STATE_DIR: stateDir,
    OPENCLAW_CONFIG_PATH: configFile,
  };
  let child, exited;

  const gateway = {
    stateDir,
    workspace,
    /** What keeps a process of OpenClaw's to itself, without saying where the Gateway is. */
    bareEnv: { ...bareEnv, HOME: join(home, "elsewhere") },
    log: "",
    client: undefined,
    connect: (scopes) => connect({ port, token }, scopes),
    cli: (...args) =>
      execa(process.execPath, [launcher, ...args], {
        env,
        extendEnv: false,
        cwd: home,
        stdin: "ignore",
      }),
    install: () =>
      gateway.cli("plugins", "install", packedPath(), "--force", "--accept-capabilities"),
    /** Edits the config's file, as an operator may: each OpenClaw command takes seconds to start. */
    set(path, value) {
      const config = JSON.parse(readFileSync(configFile, "utf8"));
      const keys = path.split(".");
      const parent = keys.slice(0, -1).reduce((object, key) => (object[key] ??= {}), config);
      parent[keys.at(-1)] = value;
      // In place: two quick renames can reuse an inode's number, and OpenClaw then sees no later change.
      writeFileSync(configFile, JSON.stringify(config));
    },

    /** The same on a running Gateway, which refuses a message while it is applying a change. */
    async change(path, value) {
      const from = gateway.log.length;
      gateway.set(path, value);
      await until(
        "the change applies",
        () => gateway.log.includes("hot reload applied", from),
        PATIENCE_MS,
      );
    },
    /** OpenClaw refuses a reload while it is busy with a change to its config, and says to ask again. */
    reload() {
      const ask = () =>
        gateway.client
          .call("plugins.reload", { plugins: [{ pluginId: "acpx-lifecycle" }] })
          .catch((error) => assert.match(error.message, /already running; retry when/));
      return until("the reload is taken", ask, PATIENCE_MS);
    },
    isReady: async () =>
      (await fetch(`http://127.0.0.1:${port}/readyz`).catch(() => undefined))?.ok,

    async start(triesLeft = 2) {
      const logStart = gateway.log.length;
      const [program, ...args] = [...prefix, process.execPath, launcher, "gateway", "run"];
      child = spawn(program, args, {
        env,
        cwd: home,
        stdio: ["ignore", "pipe", "pipe"],
      });
      exited = once(child, "exit");
      for (const stream of [child.stdout, child.stderr])
        stream.on("data", (text) => (gateway.log += text));
      const isReady = async () => {
        assert.equal(child.exitCode, null, `the Gateway exited:\n${gateway.log}`);
        return gateway.isReady();
      };
      try {
        await until("the Gateway is ready", isReady, PATIENCE_MS);
      } catch (error) {
        // On a busy machine OpenClaw can time out on a lock of its own, before it loads any plugin.
        const wasTooBusy = gateway.log.includes("heartbeat did not become ready", logStart);
        if (wasTooBusy && triesLeft > 0) return gateway.start(triesLeft - 1);
        throw error;
      }
      gateway.client = await gateway.connect();
    },
    async restartInPlace() {
      gateway.client.close();
      child.kill("SIGUSR2");
      await until("the Gateway has stopped", async () => !(await gateway.isReady()), PATIENCE_MS);
      await until("the Gateway is ready", gateway.isReady, PATIENCE_MS);
      gateway.client = await gateway.connect();
    },
    async stop(signal) {
      gateway.client?.close();
      child?.kill(signal);
      await exited;
    },

    command: async (text) => (await gateway.client.send(MAIN, text)).text,
    async say(key, message) {
      const { state, text } = await gateway.client.send(key, message);
      assert.equal(state, "final", text);
      return text;
    },
    async spawn(agent = agents[0]) {
      const answer = await gateway.command(`/acp spawn ${agent} --mode persistent --thread off`);
      return keyIn(answer);
    },
    /** Calls one of core's tools as the main session. Resolves to its answer as text. */
    useTool: async (name, args) =>
      JSON.stringify(await gateway.client.call("tools.invoke", { name, sessionKey: MAIN, args })),
    spawnChild: async (task, more) =>
      keyIn(
        await gateway.useTool("sessions_spawn", {
          runtime: "acp",
          agentId: agents[0],
          task,
          mode: "run",
          ...more,
        }),
      ),
    /** Resolves to a child's key once its turn has begun. A child that OpenClaw has swept is spawned again. */
    async runChild(task, hasBegun, more) {
      let key = await gateway.spawnChild(task, more);
      const check = async () => {
        const { ending } = (await gateway.leasesOf(key)).at(-1);
        if (hasBegun()) return key;
        if (ending?.reason === SWEPT) key = await gateway.spawnChild(task, more);
      };
      return until("the child's turn begins", check, PATIENCE_MS);
    },
    async leasesOf(key) {
      const { leases } = await gateway.client.call("acpx-lifecycle.leases");
      return leases.filter(({ sessionKey }) => sessionKey === key);
    },
  };
  return gateway;
}

const keyIn = (text) => text.match(/agent:\w+:acp:[\w-]+/)?.[0] ?? assert.fail(text);

function configOf({ home, port, token, workspace, agents }) {
  return {
    gateway: {
      mode: "local",
      bind: "loopback",
      port,
      auth: { mode: "token", token },
      controlUi: { enabled: false },
      tools: { allow: TOOLS },
    },
    logging: { file: join(home, "gateway.log") },
    update: { checkOnStart: false },
    telemetry: { enabled: false },
    discovery: { mdns: { mode: "off" } },
    models: { catalogRefresh: { enabled: false } },
    agents: {
      ownership: "explicit",
      entries: Object.fromEntries(["main", ...agents].map((id) => [id, {}])),
      defaults: { workspace, heartbeat: { every: "0m" }, systemAgent: { agentId: "main" } },
    },
    // Or OpenClaw tries to download the official plugin, at the first command.
    plugins: { entries: { acpx: { enabled: false } } },
    acp: { enabled: true, backend: "acpx", defaultAgent: agents[0], allowedAgents: agents },
  };
}
