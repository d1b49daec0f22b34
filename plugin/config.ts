import { existsSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import * as z from "zod";
import type { ControllerOptions, LifecycleOptions } from "../controller/index.ts";
import { OPTION_NAMES, readSettings, wordsOf } from "../controller/stored.ts";
import { parseInput, path, statePath } from "../leases/internal.ts";
import { splitOnWindows } from "../platform/agent-line.ts";
import { BRIDGES, createBridges, type Bridge } from "./bridges.ts";
import { isListed, type EnvRules } from "./credentials.ts";
import type { GatewayConfig, ServiceContext } from "./host.ts";

/** The Gateway gives up on a plugin's `stop` after five seconds, and its timers can run late. */
export const STOP_LIMIT_MS = 4000;
/** Leaves time for the SIGKILL rounds and the leases. */
const LONGEST_GRACE_MS = STOP_LIMIT_MS - 1000;

/** The official plugin's keys that ask for something which is not here, and what that is. */
const UNSUPPORTED = {
  nativeAgents: "native agents in the model picker",
  piSessionCatalog: "the catalogue of Pi sessions",
};

const text = z.string().trim().min(1);
const variableNames = z
  .array(text.regex(/^[^\s=$*,]+$/, "Expected one variable's whole name, such as SLACK_BOT_TOKEN"))
  .default([]);
const program = { command: text, args: z.array(z.string()).default([]) };

export const configSchema = z.strictObject({
  cwd: text.pipe(path).optional(),
  stateDir: text.pipe(statePath).optional(),
  permissionMode: z.enum(["approve-all", "approve-reads", "deny-all"]).default("approve-reads"),
  nonInteractivePermissions: z.enum(["ask", "deny", "fail"]).default("ask"),
  timeoutSeconds: z.number().min(0.001).max(2_000_000).default(120),
  probeAgent: text.optional(),
  agents: z.record(z.string(), z.strictObject(program)).default({}),
  mcpServers: z
    .record(z.string(), z.object({ ...program, env: z.record(z.string(), z.string()).default({}) }))
    .default({}),

  pluginToolsMcpBridge: z.boolean().optional(),
  openClawToolsMcpBridge: z.boolean().optional(),
  nativeAgents: z.record(z.string(), z.boolean()).optional(),
  piSessionCatalog: z.object({ enabled: z.boolean().default(true) }).optional(),

  graceMs: z.number().optional(),
  eofGraceMs: z.number().optional(),
  keep: z.array(z.string()).optional(),
  keepShared: z.boolean().optional(),
  retentionMs: z.number().optional(),
  maxFinishedLeases: z.number().optional(),
  wrapperPath: text.optional(),
  legacy: z.boolean().optional(),
  terminal: z.boolean().optional(),
  stallTimeoutMs: z.number().optional(),
  lateOutputMs: z.union([z.number(), z.record(z.string(), z.number())]).optional(),
  idleTimeoutMs: z.number().optional(),
  maxLiveSessions: z.number().optional(),
  maxMemoryBytes: z.number().optional(),
  maxProcesses: z.number().optional(),
  oomScoreAdj: z.number().optional(),
  closedSessionRetentionMs: z.number().optional(),
  withholdEnv: variableNames,
  passEnv: variableNames,
});

/** Outside the service, secrets in the rest of the config are still references. */
const stateSchema = configSchema
  .pick({ stateDir: true, legacy: true, keep: true, keepShared: true, retentionMs: true })
  .strip();

type Config = z.output<typeof configSchema>;

type Places = Pick<ServiceContext, "stateDir" | "workspaceDir">;

export type PluginConfig = {
  options: ControllerOptions;
  rules: EnvRules;
  /** Whether a request that `permissionMode` does not allow goes to OpenClaw's approvals. */
  asks: boolean;
  warnings: string[];
};

export function readConfig(
  pluginConfig: unknown,
  gateway: Places & { config: GatewayConfig },
): PluginConfig {
  const config = parseInput(configSchema, pluginConfig ?? {}, "plugin config");
  const warnings = warningsOf(config, gateway.config);
  const { nonInteractivePermissions: otherwise } = config;
  const known = Object.entries(config).filter(([key]) => OPTION_NAMES.includes(key));
  const options: ControllerOptions = {
    ...Object.fromEntries(known),
    nonInteractivePermissions: otherwise === "ask" ? "fail" : otherwise,
    // OpenClaw stops itself through systemd only while it is in its unit's own cgroup.
    divideCgroup: false,
    ...placesOf(config, gateway),
    cwd: resolve(config.cwd ?? gateway.workspaceDir ?? ""),
    timeoutMs: Math.ceil(config.timeoutSeconds * 1000),
    probeAgent: config.probeAgent ?? gateway.config.acp?.allowedAgents?.[0],
    tellAgents: true,
    elicitationModes: ["form", "url"],
    agents: Object.fromEntries(
      Object.entries(config.agents).map(([agent, command]) => [agent, argvOf(command)]),
    ),
    mcpServers: mcpServersOf(config, gateway, warnings),
  };
  checkGrace(options);
  return { options, rules: rulesOf(config), asks: otherwise === "ask", warnings };
}

/** What a command needs to work on the state directory. The host has left the rest there. */
export function readStateOptions(pluginConfig: unknown, gateway: Places): LifecycleOptions {
  const config = parseInput(stateSchema, pluginConfig ?? {}, "plugin config");
  const { stateDir, gatewayStateDir } = placesOf(config, gateway);
  return { ...config, stateDir, gatewayStateDir };
}

function placesOf({ stateDir }: Pick<Config, "stateDir">, gateway: Places): LifecycleOptions {
  return {
    stateDir: resolve(stateDir ?? resolve(gateway.stateDir, "acpx")),
    olderStateDirs: stateDir === undefined ? [resolve(gateway.workspaceDir ?? "", "state")] : [],
    gatewayStateDir: gateway.stateDir,
  };
}

function mcpServersOf(
  config: Config,
  gateway: Places,
  warnings: string[],
): ControllerOptions["mcpServers"] {
  const bridges = bridgesOf(config);
  const servers = Object.entries(config.mcpServers)
    .filter(([name]) => !bridges.some((bridge) => bridge.name === name))
    .map(([name, server]) => ({
      ...server,
      name,
      env: Object.entries(server.env).map(([name, value]) => ({ name, value })),
    }));
  if (bridges.length === 0) return servers;
  const bridgesFor = createBridges(bridges, gateway.stateDir, (text) => warnings.push(text));
  return ({ sessionKey }) => [...servers, ...bridgesFor(sessionKey)];
}

function bridgesOf(config: Config): Bridge[] {
  return Object.entries(BRIDGES).flatMap(([key, bridge]) =>
    config[key as keyof typeof BRIDGES] ? bridge : [],
  );
}

/** `command` is a program's absolute path, or else a line with shell-like quotes. No shell runs it. */
function argvOf({ command, args }: Config["agents"][string]): string[] {
  const isPath = isAbsolute(command) && existsSync(command);
  return [...(isPath ? [command] : wordsOf(splitOnWindows(command))), ...args];
}

function rulesOf({ withholdEnv, passEnv }: Config): EnvRules {
  const inBoth = passEnv.find((name) => isListed(name, withholdEnv));
  if (inBoth === undefined) return { withholdEnv, passEnv };
  throw new Error(`${inBoth} is in both withholdEnv and passEnv. Remove it from one of them.`);
}

function checkGrace(options: ControllerOptions): void {
  const { graceMs, eofGraceMs } = readSettings(options);
  if (graceMs + eofGraceMs <= LONGEST_GRACE_MS) return;
  throw new RangeError(
    `acpx-lifecycle cannot wait for eofGraceMs (${eofGraceMs}) plus graceMs (${graceMs}): ` +
      `a Gateway gives a plugin 5 s to stop. Lower them to ${LONGEST_GRACE_MS} in total.`,
  );
}

function warningsOf(config: Config, { acp }: GatewayConfig): string[] {
  const isOn = (value: unknown): boolean =>
    value instanceof Object ? Object.values(value).includes(true) : value === true;
  const warnings = Object.entries(UNSUPPORTED)
    .filter(([key]) => isOn(config[key as keyof typeof UNSUPPORTED]))
    .map(
      ([key, feature]) =>
        `"${key}" has no effect: only the official acpx plugin has ${feature}. Remove the key, or switch back.`,
    );
  for (const { name } of bridgesOf(config).filter((bridge) => bridge.name in config.mcpServers)) {
    warnings.push(
      `"mcpServers.${name}" is ignored, because a bridge has that name. Remove or rename it.`,
    );
  }
  if (config.stateDir !== undefined && !isAbsolute(config.stateDir)) {
    warnings.push(
      `"stateDir" is relative, so a command finds it only from the Gateway's folder. Set it to ${resolve(config.stateDir)}.`,
    );
  }
  if (acp?.backend === "acpx" || (!acp?.backend && (acp?.enabled || acp?.dispatch?.enabled))) {
    warnings.push(
      'With acp.enabled, acp.dispatch.enabled or acp.backend set, "openclaw plugins doctor" asks for the official acpx plugin. ' +
        "Unset them: ACP is on without them.",
    );
  }
  return warnings;
}
