/** What a supervisor's `spawn` takes, and the tree that it asks for. */
import { resolve } from "node:path";
import { Stream } from "node:stream";
import * as z from "zod";
import { mergeEnvironment } from "../../platform/environment.ts";
import { isTerminal } from "../../platform/terminal.ts";
import type { Platform } from "../../platform/types.ts";
import { delay, onlyGiven, parseInput, text, treeLimits } from "../options.ts";
import { path } from "../paths.ts";
import type { Stdio, TreeRequest } from "../start/request.ts";
import { programOf } from "../start/secrets.ts";

const stdioName = z.enum(["pipe", "overlapped", "ignore", "inherit"]);
const stdioEntry = z.union([stdioName, z.literal("ipc"), delay, z.instanceof(Stream)]).nullish();

export const periodOptions = z.object({
  /** In place of the supervisor's. */
  eofGraceMs: delay.optional(),
  graceMs: delay.optional(),
});

export const spawnOptions = z.object({
  /** Names the tree in its lease, in `ps` and in `stop`. Default: the program. */
  key: text.optional(),
  cwd: path.optional(),
  /** In place of this process's environment, whose `PATH` it gets if it has none. */
  env: z.record(z.string(), z.string().optional()).optional(),
  /** As in `child_process`. Default: three pipes. */
  stdio: z.union([stdioName, z.array(stdioEntry).readonly()]).optional(),
  /** Aborting this signal stops the tree, with SIGTERM at once. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Stops the tree in the same way if the command is still running after this long. 0 means no limit. */
  timeoutMs: delay.optional(),
  /** What the command leaves running lives on until `stop` or `shutdown`. */
  linger: z.boolean().optional(),
  ...treeLimits.shape,
  ...periodOptions.shape,
});

const spawnInput = z.object({ command: text, args: z.array(z.string()), options: spawnOptions });

export type SpawnOptions = z.input<typeof spawnOptions>;
export type TreeStopOptions = z.input<typeof periodOptions> & { reason?: string };

export type SpawnPlan = {
  request: TreeRequest & { stdio: Stdio };
  signal?: AbortSignal;
  timeoutMs?: number;
};

export function planSpawn(
  platform: Platform,
  program: string,
  args: readonly string[],
  given: SpawnOptions,
): SpawnPlan {
  const input = { command: program, args, options: given };
  const { options } = parseInput(spawnInput, input, "input for spawn");
  const { cwd, linger, signal, timeoutMs, maxMemoryBytes, maxProcesses } = options;
  const command = [program, ...args] as const;
  const stdio = expand(options.stdio);
  if (!platform.takeInherited && (stdio.length > 3 || stdio.includes("ipc"))) {
    throw new TypeError(
      `The ${platform.name} back end passes on only stdin, stdout and stderr. Give stdio three entries, and no "ipc".`,
    );
  }
  const request = {
    ...{ key: options.key ?? programOf(command), command, cwd, stdio, linger },
    env: options.env ? mergeEnvironment({ PATH: process.env.PATH }, options.env) : process.env,
    shownCwd: cwd && resolve(cwd),
    isInHostsGroup: stdio[0] === "inherit" && isTerminal(0),
    limits: onlyGiven({ maxMemoryBytes, maxProcesses }),
    periods: onlyGiven({ eofGraceMs: options.eofGraceMs, graceMs: options.graceMs }),
  };
  return { request, signal, timeoutMs };
}

function expand(stdio: SpawnOptions["stdio"] = "pipe"): Stdio {
  const entries = typeof stdio === "string" ? [stdio, stdio, stdio] : stdio;
  return Array.from(
    { length: Math.max(3, entries.length) },
    (_, fd) => entries[fd] ?? (fd < 3 ? "pipe" : "ignore"),
  );
}
