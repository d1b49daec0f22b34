import { existsSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { z } from "zod";
import { wordsOf } from "../controller/acpx/stored-command.ts";
import type { ControllerOptions } from "../controller/index.ts";
import { readSettings } from "../controller/options.ts";
import { parseInput } from "../leases/options.ts";
import { splitOnWindows } from "../platform/agent-line.ts";
import type { ServiceContext } from "./host.ts";

/** The Gateway gives up on a plugin's `stop` after five seconds, and its timers can run late. */
export const STOP_LIMIT_MS = 4000;
/** Leaves time for the SIGKILL rounds and the leases. */
const LONGEST_GRACE_MS = STOP_LIMIT_MS - 1000;

/** The official plugin's keys that ask for something which is not here, and what that is. */
const UNSUPPORTED = {
  pluginToolsMcpBridge: "the bridge to plugin tools",
  openClawToolsMcpBridge: "the bridge to OpenClaw's tools",
  nativeAgents: "native agents in the model picker",
  piSessionCatalog: "the catalogue of Pi sessions",
};

const text = z.string().trim().min(1);
const program = { command: text, args: z.array(z.string()).default([]) };

export const configSchema = z.strictObject({
  cwd: text.optional(),
  stateDir: text.optional(),
  permissionMode: z.enum(["approve-all", "approve-reads", "deny-all"]).default("approve-reads"),
  nonInteractivePermissions: z.enum(["deny", "fail"]).default("fail"),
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
  retentionMs: z.number().optional(),
  maxFinishedLeases: z.number().optional(),
  wrapperPath: text.optional(),
  legacy: z.boolean().optional(),
  terminal: z.boolean().optional(),
});

type Config = z.output<typeof configSchema>;

export function readConfig(
  pluginConfig: unknown,
  gateway: Omit<ServiceContext, "logger">,
): { options: ControllerOptions; warnings: string[] } {
  const config = parseInput(configSchema, pluginConfig ?? {}, "plugin config");
  const workspaceDir = gateway.workspaceDir ?? process.cwd();
  const options: ControllerOptions = {
    ...config,
    cwd: resolve(config.cwd ?? workspaceDir),
    stateDir: resolve(config.stateDir ?? resolve(gateway.stateDir, "acpx")),
    olderStateDirs: config.stateDir === undefined ? [resolve(workspaceDir, "state")] : [],
    gatewayStateDir: gateway.stateDir,
    timeoutMs: Math.ceil(config.timeoutSeconds * 1000),
    probeAgent: config.probeAgent ?? gateway.config.acp?.allowedAgents?.[0],
    elicitationModes: ["form", "url"],
    agents: Object.fromEntries(
      Object.entries(config.agents).map(([agent, command]) => [agent, argvOf(command)]),
    ),
    mcpServers: Object.entries(config.mcpServers).map(([name, server]) => ({
      ...server,
      name,
      env: Object.entries(server.env).map(([name, value]) => ({ name, value })),
    })),
  };
  checkGrace(options);
  return { options, warnings: warningsOf(config) };
}

/** `command` is a program's absolute path, or else a line with shell-like quotes. No shell runs it. */
function argvOf({ command, args }: Config["agents"][string]): string[] {
  const isPath = isAbsolute(command) && existsSync(command);
  return [...(isPath ? [command] : wordsOf(splitOnWindows(command))), ...args];
}

function checkGrace(options: ControllerOptions): void {
  const { graceMs, eofGraceMs } = readSettings(options);
  if (graceMs + eofGraceMs <= LONGEST_GRACE_MS) return;
  throw new RangeError(
    `acpx-lifecycle cannot wait for eofGraceMs (${eofGraceMs}) plus graceMs (${graceMs}): ` +
      `a Gateway gives a plugin 5 s to stop. Lower them to ${LONGEST_GRACE_MS} in total.`,
  );
}

function warningsOf(config: Config): string[] {
  const isOn = (value: unknown): boolean =>
    value instanceof Object ? Object.values(value).includes(true) : value === true;
  return Object.entries(UNSUPPORTED)
    .filter(([key]) => isOn(config[key as keyof typeof UNSUPPORTED]))
    .map(
      ([key, feature]) =>
        `"${key}" has no effect: only the official acpx plugin has ${feature}. Remove the key, or switch back.`,
    );
}
