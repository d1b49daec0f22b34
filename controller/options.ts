import { z } from "zod";
import { DEFAULT_GRACE_MS } from "../wrapper/protocol.ts";
import type { Emit } from "./events.ts";

export type LifecycleOptions = {
  /** Holds the leases, and ACPX's own records in `sessions/`. */
  stateDir: string;
  /** Other state directories in which a session's record may already be. */
  olderStateDirs?: string[];
  /** Time between SIGTERM and SIGKILL. Default 1000. */
  graceMs?: number;
  /** How long a close lets the adapter finish by itself after its stdin ends. Default 1500. */
  eofGraceMs?: number;
  /** How long an agent has to open its session. Default: ACPX's `timeoutMs`, or one minute. */
  startupTimeoutMs?: number;
  /** Executables whose daemons are spared, as well as tmux, screen and zellij. */
  keep?: string[];
  /** How long a finished or unverifiable lease is kept. Default 7 days. */
  retentionMs?: number;
  /** Default 1000. */
  maxFinishedLeases?: number;
  /** A wrapper executable to use in place of this package's own. */
  wrapperPath?: string;
  /** False turns off all that is done for releases without these leases. Temporary. */
  legacy?: boolean;
  /** Where such a release kept its files. Default: the parent of a `stateDir` named `acpx`. */
  gatewayStateDir?: string;
  /** Told of each decision, and why it was taken. */
  onEvent?: Emit;
};

const DAY_MS = 24 * 60 * 60 * 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const text = z.string().min(1);
const delay = z.int32().min(0);

const settingsSchema = z
  .object({
    stateDir: text,
    olderStateDirs: z.array(text).default([]),
    graceMs: delay.default(DEFAULT_GRACE_MS),
    eofGraceMs: delay.default(1500),
    startupTimeoutMs: delay.positive().optional(),
    keep: z.array(text).default([]),
    retentionMs: z
      .int()
      .min(0)
      .default(7 * DAY_MS),
    maxFinishedLeases: z.int().min(0).default(1000),
    wrapperPath: text.optional(),
    legacy: z.boolean().default(true),
    gatewayStateDir: text.optional(),
    onEvent: z
      .custom<Emit>((value) => typeof value === "function", "Expected a function")
      .optional(),
    timeoutMs: z.number().max(LONGEST_TIMER_MS).optional(),
  })
  .transform(({ timeoutMs = 0, startupTimeoutMs, ...settings }) => ({
    ...settings,
    startupTimeoutMs: startupTimeoutMs ?? (timeoutMs > 0 ? timeoutMs : 60_000),
  }));

export type Settings = z.output<typeof settingsSchema>;

export function readSettings(options: LifecycleOptions): Settings {
  return parseInput(settingsSchema, options, "options");
}

export function parseInput<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  throw new TypeError(
    `acpx-lifecycle was given invalid ${what}:\n${z.prettifyError(result.error)}`,
  );
}
