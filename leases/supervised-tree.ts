import { addAbortListener } from "node:events";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { z } from "zod";
import { mergeEnvironment } from "../platform/environment.ts";
import { signalName } from "../platform/exit.ts";
import { combineReports, type CleanupReport } from "./cleanup/cleanup.ts";
import { signalCommand } from "./cleanup/signal-command.ts";
import type { LeaseHost } from "./host.ts";
import { delay, parseInput, text, warnOfUnknownOptions } from "./options.ts";
import { path } from "./paths.ts";
import { StartError } from "./start/failure.ts";
import type { LeasedTree } from "./start/leased-tree.ts";
import { programOf } from "./start/secrets.ts";
import type { WrapperProcess } from "./start/wrapper-process.ts";
import { intentOf, type Ending } from "./store/ending.ts";

const spawnOptions = z.object({
  /** Names the tree in its lease, in `ps` and in `stop`. Default: the program. */
  key: text.optional(),
  cwd: path.optional(),
  /** In place of this process's environment, whose `PATH` it gets if it has none. */
  env: z.record(z.string(), z.string().optional()).optional(),
  /** Its abort stops the tree, with SIGTERM at once. */
  signal: z.instanceof(AbortSignal).optional(),
});
const spawnInput = z.object({ command: text, args: z.array(z.string()), options: spawnOptions });

const stopOptions = z.object({
  /** For this stop alone, in place of the supervisor's. */
  eofGraceMs: delay.optional(),
  graceMs: delay.optional(),
});

export type SpawnOptions = z.input<typeof spawnOptions>;
export type TreeStopOptions = z.input<typeof stopOptions> & { reason?: string };

/** A command, and all that it starts. Disposing of it stops it. */
export interface SupervisedTree extends AsyncDisposable {
  readonly leaseId: string;
  /** The command's. */
  readonly pid: number;
  readonly stdin: Writable;
  /** The command's own bytes, which wait here until they are read. */
  readonly stdout: Readable;
  /** The same, except that while nobody reads it, only the last MiB waits. */
  readonly stderr: Readable;
  /** The end of stderr so far, without the command's arguments and variables. */
  readonly stderrTail: string;
  /** Resolves once the command itself has exited, though what it started may still be ending. */
  readonly exited: Promise<Pick<Ending, "exitCode" | "signal">>;
  /** Resolves once the whole tree is gone, whatever ended it. Never rejects. */
  readonly ended: Promise<Ending>;
  /** Signals the command alone. Resolves to false if it cannot be proven to be running. */
  kill(signal?: NodeJS.Signals | number): Promise<boolean>;
  /** Ends its input, then sends SIGTERM, then SIGKILL, each only if the last was not enough. */
  stop(options?: TreeStopOptions): Promise<CleanupReport>;
}

export async function spawnTree(
  host: LeaseHost,
  program: string,
  args: readonly string[],
  given: SpawnOptions,
): Promise<SupervisedTree> {
  const input = { command: program, args, options: given };
  const { options } = parseInput(spawnInput, input, "input for spawn");
  warnOfUnknownOptions(given, Object.keys(spawnOptions.shape), host.state.emit);
  const command = [program, ...args] as const;
  const { key = programOf(command), cwd, signal } = options;
  const env = options.env ? mergeEnvironment({ PATH: process.env.PATH }, options.env) : process.env;

  signal?.throwIfAborted();
  const tree = await host.open({ key, command, cwd, env });
  if (signal) stopOnAbort(tree, signal);
  const wrapper = await tree.start().catch((error: unknown) => {
    signal?.throwIfAborted();
    if (!(error instanceof StartError)) throw error;
    throw new StartError(`"${key}" did not start: ${error.message}`, error.code);
  });
  return present(host, tree, wrapper);
}

function stopOnAbort(tree: LeasedTree, signal: AbortSignal): void {
  const stop = (): void => void tree.stop(intentOf("closed", "it was aborted"), { eofGraceMs: 0 });
  const listener = addAbortListener(signal, stop);
  void tree.ended.then(() => listener[Symbol.dispose]());
}

function present(host: LeaseHost, tree: LeasedTree, wrapper: WrapperProcess): SupervisedTree {
  const { observer, state } = host;
  async function stop(options: TreeStopOptions = {}): Promise<CleanupReport> {
    const periods = parseInput(stopOptions, options, "options for stop");
    warnOfUnknownOptions(options, ["reason", ...Object.keys(stopOptions.shape)], state.emit);
    return combineReports([await tree.stop(intentOf("closed", options.reason), periods)]);
  }
  return {
    leaseId: tree.lease.leaseId,
    pid: Number(tree.lease.adapterPid),
    stdin: wrapper.stdin as Writable,
    stdout: wrapper.stdout,
    stderr: wrapper.stderr,
    get stderrTail() {
      return tree.stderrTail;
    },
    exited: wrapper.commandExited.then(async () => {
      // A command that has outlived its wrapper is gone only with its tree.
      if (!wrapper.reports.exited) await tree.ended;
      return wrapper.status;
    }),
    ended: tree.ended,
    kill(signal = "SIGTERM") {
      const name = nameSignal(signal);
      if (wrapper.reports.exited) return Promise.resolve(false);
      return signalCommand({ observer, emit: state.emit }, tree.target, name);
    },
    stop,
    [Symbol.asyncDispose]: () => stop().then(() => undefined),
  };
}

function nameSignal(signal: unknown): NodeJS.Signals {
  const name = typeof signal === "number" ? signalName(signal) : String(signal).toUpperCase();
  if (name !== undefined && Object.hasOwn(constants.signals, name)) return name as NodeJS.Signals;
  throw new TypeError(`kill expects a signal, such as "SIGINT", but got ${String(signal)}.`);
}
