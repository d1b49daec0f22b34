import { z } from "zod";
import { delay, parseInput, path, sharedSettings, supervisorOptions } from "../leases/internal.ts";
import { LONGEST_TIMER_MS } from "../platform/clock.ts";
import { acpxOptions } from "./acpx/options.ts";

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
  /** A launch beyond this many agents first releases an idle one. Off by default. */
  maxLiveSessions: z.int().positive().max(MOST_LIVE_SESSIONS).optional(),
  /** A session that has been closed for this long is removed. Off by default. */
  closedSessionRetentionMs: z.int().min(0).optional(),
  /** False leaves the agent of a record without a lease running, whatever the proof. */
  legacy: z.boolean().default(true),
  /** Whose `acpx` folder has the official plugin's wrappers. Default: the parent of a `stateDir` named `acpx`. */
  gatewayStateDir: path.optional(),
});

export const OPTION_NAMES = Object.keys({ ...lifecycleOptions.shape, ...acpxOptions.shape });

/** Those that a running controller can be given anew. */
export const adjustableOptions = lifecycleOptions.pick({
  idleTimeoutMs: true,
  maxLiveSessions: true,
  maxMemoryBytes: true,
  maxProcesses: true,
  oomScoreAdj: true,
  retentionMs: true,
  maxFinishedLeases: true,
  closedSessionRetentionMs: true,
});

/** Those that a command beside the host has to obey. */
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
