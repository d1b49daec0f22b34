import { closest } from "fastest-levenshtein";
import * as z from "zod";
import { DEFAULT_GRACE_MS } from "../wrapper/protocol.ts";
import type { Emit } from "./events.ts";
import { path, statePath } from "./paths.ts";

const DEFAULT_EOF_GRACE_MS = 1500;
export const DEFAULT_OOM_SCORE_ADJ = 500;
const WEEK_MS = 7 * 24 * 60 * 60 * 1000;
const MIB = 1024 * 1024;
/** A cgroup counts threads, and an agent on Node has a dozen. */
const FEWEST_PROCESSES = 32;
/** As many pids as Linux can have. */
const MOST_PROCESSES = 2 ** 22;

export const text = z.string().min(1);
export const delay = z.int32().min(0);

export function callback<T>(): z.ZodCustom<T, T> {
  return z.custom<T>((value) => typeof value === "function", "Expected a function");
}

/** The limits of one tree, which may be a small command. */
export const treeLimits = z.object({
  maxMemoryBytes: z.int().min(MIB, `Expected bytes, at least ${MIB}, or no limit`).optional(),
  maxProcesses: z.int().min(1).max(MOST_PROCESSES).optional(),
});

export const supervisorOptions = z.object({
  /** Holds the leases. */
  stateDir: statePath,
  /** Time between SIGTERM and SIGKILL. Default 1000. */
  graceMs: delay.default(DEFAULT_GRACE_MS),
  /** How long a tree may take to finish by itself after its input ends. Default 1500. */
  eofGraceMs: delay.default(DEFAULT_EOF_GRACE_MS),
  /** Executables whose daemons are spared, as well as tmux, screen and zellij. */
  keep: z.array(text).default([]),
  /** False also stops what the user shares, such as their browser or gpg-agent. */
  keepShared: z.boolean().default(true),
  /** How long a finished or unverifiable lease is kept. Default 7 days. */
  retentionMs: z.int().min(0).default(WEEK_MS),
  /** Default 1000. */
  maxFinishedLeases: z.int().min(0).default(1000),
  /** Above this, an agent's largest command is stopped, or a supervisor's whole tree. Off by default. */
  maxMemoryBytes: treeLimits.shape.maxMemoryBytes,
  /** How many processes a tree may have. In a cgroup, each thread counts as one. Off by default. */
  maxProcesses: z.int().min(FEWEST_PROCESSES).max(MOST_PROCESSES).optional(),
  /** From 0 to 1000: how much Linux prefers to kill a tree when memory runs out. Default 500. */
  oomScoreAdj: z.int().min(0).max(1000).optional(),
  /** False keeps the host in the cgroup that it was started in, even if that is delegated to it. */
  divideCgroup: z.boolean().default(true),
  /** A wrapper executable to use in place of this package's own. */
  wrapperPath: path.optional(),
  /** Told of each decision, and why it was taken. */
  onEvent: callback<Emit>().optional(),
});

/** Those that a command beside the host has to obey. */
export const sharedSettings = supervisorOptions.pick({
  eofGraceMs: true,
  graceMs: true,
  keep: true,
  keepShared: true,
  retentionMs: true,
  maxFinishedLeases: true,
  divideCgroup: true,
});

export type SupervisorOptions = z.input<typeof supervisorOptions>;
export type LeaseSettings = z.output<typeof supervisorOptions>;

export function parseInput<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  throw new TypeError(
    `acpx-lifecycle was given invalid ${what}:\n${z.prettifyError(result.error)}`,
  );
}

/** Undefined if no field has a value. */
export function onlyGiven<T extends object>(fields: T): Partial<T> | undefined {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return given.length > 0 ? (Object.fromEntries(given) as Partial<T>) : undefined;
}

/** A misspelt `dryRun` would stop real processes, so it is an error where others get a warning. */
export function readDryRun(options: { dryRun?: boolean } = {}): boolean {
  const misspelt = Object.keys(options).find((name) => name !== "dryRun" && /^dry/i.test(name));
  if (misspelt) throw new TypeError(`acpx-lifecycle has no option "${misspelt}". Write "dryRun".`);
  return (
    parseInput(z.object({ dryRun: z.boolean().nullish() }), options, "options").dryRun ?? false
  );
}

/** Only a warning, since a program that passes more than is asked for has to keep working. */
export function warnOfUnknownOptions(options: object, known: string[], emit: Emit): void {
  const byLowerCase = new Map(known.map((name) => [name.toLowerCase(), name]));
  for (const name of Object.keys(options).filter((key) => !known.includes(key))) {
    const nearest = byLowerCase.get(closest(name.toLowerCase(), [...byLowerCase.keys()])) ?? "";
    warn(`"${name}" is not an option, and is ignored. The nearest one is "${nearest}".`, emit);
  }
}

/** For a host that listens to events, and for one that does not. */
export function warn(reason: string, emit: Emit): void {
  emit({ type: "problem", reason });
  process.emitWarning(`acpx-lifecycle: ${reason}`);
}
