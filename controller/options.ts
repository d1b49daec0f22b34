import * as z from "zod";
import type { AcpxOptions } from "../acpx/index.ts";
import {
  callback,
  delay,
  parseInput,
  path,
  sharedSettings,
  supervisorOptions,
  text,
} from "../leases/internal.ts";
import { LONGEST_TIMER_MS } from "../platform/clock.ts";

const DEFAULT_STARTUP_TIMEOUT_MS = 60_000;
const MOST_LIVE_SESSIONS = 1_000_000;

const lifecycleOptions = z.object({
  ...supervisorOptions.shape,
  /** Other state directories in which a session's record may already be. */
  olderStateDirs: z.array(path).default([]),
  /** How long an agent has to open its session. Default: ACPX's `timeoutMs`, or one minute. */
  startupTimeoutMs: delay.positive().optional(),
  /** An agent that has had nothing to do for this long is released. Off by default. */
  idleTimeoutMs: z.int().positive().optional(),
  /** A turn whose agent has been silent for this long is cancelled, and fails. Off by default. */
  stallTimeoutMs: z.int().positive().optional(),
  /** How long a turn stays open for text that follows its answer, for all agents or by name. Default: 1000. */
  lateOutputMs: z
    .union(
      [delay, z.record(z.string(), delay)],
      "Expected milliseconds, or a record of them by agent",
    )
    .optional(),
  /** Begins an agent's next prompt with a note on a turn that was cut off, or jobs that were stopped. */
  tellAgents: z.boolean().default(false),
  /** A launch beyond this many agents first releases an idle one. Off by default. */
  maxLiveSessions: z.int().positive().max(MOST_LIVE_SESSIONS).optional(),
  /** A session that has been closed for this long is removed. Off by default. */
  closedSessionRetentionMs: z.int().min(0).optional(),
  /** False leaves the agent of a record without a lease running, whatever the proof. */
  legacy: z.boolean().default(true),
  /** Whose `acpx` folder has the official plugin's wrappers. Default: the parent of a `stateDir` named `acpx`. */
  gatewayStateDir: path.optional(),
});

const object = z.custom(
  (value) => typeof value === "object" && value !== null,
  "Expected an object",
);

/** These are only checked: ACPX is given the caller's own values. */
const acpxOptions = z
  .object({
    agents: z.record(z.string(), z.union([text, z.array(z.string()).nonempty()])),
    agentProcessEnv: z.record(z.string(), z.string().optional()),
    agentRegistry: object,
    cwd: text,
    elicitationModes: z.array(z.string()),
    fs: z.boolean(),
    mcpServers: z.union([z.array(object), callback()]),
    nonInteractivePermissions: z.enum(["deny", "fail"]),
    onPermissionRequest: callback(),
    permissionMode: z.enum(["approve-all", "approve-reads", "deny-all"]),
    permissionPolicy: object,
    probeAgent: z.string(),
    processLifecycle: object,
    sessionPermissions: callback(),
    sessionStore: z.undefined("Not supported: records are kept in stateDir"),
    terminal: z.boolean(),
    timeoutMs: z.number(),
    verbose: z.boolean(),
  } satisfies Record<keyof AcpxOptions | "sessionStore", z.ZodType>)
  .partial();

export const OPTION_NAMES = Object.keys({ ...lifecycleOptions.shape, ...acpxOptions.shape });

/** The options that a running controller can be given anew. */
export const adjustableOptions = lifecycleOptions.pick({
  idleTimeoutMs: true,
  stallTimeoutMs: true,
  maxLiveSessions: true,
  maxMemoryBytes: true,
  maxProcesses: true,
  oomScoreAdj: true,
  retentionMs: true,
  maxFinishedLeases: true,
  closedSessionRetentionMs: true,
});

/** The options that a command beside the host has to obey. */
export const sharedOptions = sharedSettings.extend(
  lifecycleOptions.pick({ olderStateDirs: true, legacy: true, gatewayStateDir: true }).shape,
);

const settingsSchema = lifecycleOptions
  .extend({ timeoutMs: z.number().max(LONGEST_TIMER_MS).optional() })
  .transform(({ timeoutMs = 0, startupTimeoutMs, ...settings }) => ({
    ...settings,
    startupTimeoutMs: startupTimeoutMs ?? (timeoutMs > 0 ? timeoutMs : DEFAULT_STARTUP_TIMEOUT_MS),
  }));

export type LifecycleOptions = z.input<typeof lifecycleOptions>;
export type AdjustableOptions = z.input<typeof adjustableOptions>;
export type Settings = z.output<typeof settingsSchema>;

export function readSettings(options: LifecycleOptions): Settings {
  return parseInput(settingsSchema, options, "options");
}

/** ACPX takes null for an option that is not given. */
export function checkAcpxOptions(options: AcpxOptions): void {
  const given = Object.entries<unknown>(options).filter(([, value]) => value !== null);
  parseInput(acpxOptions, Object.fromEntries(given), "options");
}
