import { addAbortListener } from "node:events";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { errorCode } from "../../platform/errors.ts";
import { signalName } from "../../platform/exit.ts";
import { combineReports, type CleanupReport } from "../cleanup/cleanup.ts";
import { signalCommand } from "../cleanup/signal-command.ts";
import type { LeaseHost } from "../host.ts";
import { limitTime } from "../limits/time.ts";
import { parseInput, warnOfUnknownOptions } from "../options.ts";
import { StartError } from "../start/failure.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import { programOf } from "../start/secrets.ts";
import type { WrapperProcess } from "../start/wrapper-process.ts";
import { intentOf, type Ending } from "../store/ending.ts";
import { periodOptions, type SpawnPlan, type TreeStopOptions } from "./options.ts";

export type TreeEnding = Ending & {
  /** The processes that had to be stopped besides the command, if there were any: one of each name. */
  stopped?: { pid: number; name: string }[];
};

/**
 * A command, and all that it starts. Disposing of it stops it. `Unpiped` is `null` where `stdio` was
 * given, since a stream that is not a pipe is null.
 */
export interface SupervisedTree<Unpiped extends null = never> extends AsyncDisposable {
  readonly leaseId: string;
  /** The command's. */
  readonly pid: number;
  readonly stdin: Writable | Unpiped;
  /** The command's own bytes, which wait here until they are read. */
  readonly stdout: Readable | Unpiped;
  /** The same, except that while nobody reads it, only the last MiB waits. */
  readonly stderr: Readable | Unpiped;
  /** Stdin, stdout and stderr, and then any further pipes that `stdio` asked for. */
  readonly stdio: readonly (Readable | Writable | null)[];
  /** The end of stderr so far, without the command's arguments and variables. */
  readonly stderrTail: string;
  /** Resolves once the command itself has exited, though what it started may still be running. */
  readonly exited: Promise<Pick<Ending, "exitCode" | "signal">>;
  /** Resolves once the whole tree is gone, whatever ended it. Never rejects. */
  readonly ended: Promise<TreeEnding>;
  /** Signals the command alone. Resolves to false if it cannot be proven to be running. */
  kill(signal?: NodeJS.Signals | number): Promise<boolean>;
  /** Ends its input, then sends SIGTERM, then SIGKILL, each only if the last was not enough. */
  stop(options?: TreeStopOptions): Promise<CleanupReport>;
}

export type Spawned = { tree: SupervisedTree<null>; wrapper: WrapperProcess };

export async function spawnTree(host: LeaseHost, plan: SpawnPlan): Promise<Spawned> {
  const { request, signal, timeoutMs } = plan;
  signal?.throwIfAborted();
  const tree = await host.open(request);
  if (signal) stopOnAbort(tree, signal);
  const wrapper = await tree.start().catch((error: unknown) => {
    signal?.throwIfAborted();
    if (!(error instanceof StartError)) throw error;
    const failure = new StartError(`"${request.key}" did not start: ${error.message}`, error.code);
    // As on Node's own error, which programs tell by these. Its arguments are left out.
    const path = programOf(request.command);
    throw Object.assign(failure, { errno: errnoOf(error), syscall: `spawn ${path}`, path });
  });
  limitTime(tree, timeoutMs);
  return { tree: present(host, tree, wrapper, plan), wrapper };
}

export function nameSignal(signal: unknown): NodeJS.Signals {
  const name = typeof signal === "number" ? signalName(signal) : String(signal).toUpperCase();
  if (name !== undefined && Object.hasOwn(constants.signals, name)) return name as NodeJS.Signals;
  throw new TypeError(`kill expects a signal, such as "SIGINT", but got ${String(signal)}.`);
}

/** Negative, as Node gives it. */
export function errnoOf(error: unknown): number {
  return -Number(Reflect.get(constants.errno, errorCode(error) ?? "") ?? 1);
}

export function isPipe(how: unknown): boolean {
  return how === "pipe" || how === "overlapped";
}

function stopOnAbort(tree: LeasedTree, signal: AbortSignal): void {
  const stop = (): void => void tree.stop(intentOf("closed", "it was aborted"), { eofGraceMs: 0 });
  const listener = addAbortListener(signal, stop);
  void tree.ended.then(() => listener[Symbol.dispose]());
}

function present(
  { observer, state }: LeaseHost,
  tree: LeasedTree,
  wrapper: WrapperProcess,
  { request: { stdio, linger } }: SpawnPlan,
): SupervisedTree<null> {
  const { stdin } = wrapper;
  const stdout = isPipe(stdio[1]) ? wrapper.stdout : null;
  const stderr = isPipe(stdio[2]) ? wrapper.stderr : null;

  async function stop(options: TreeStopOptions = {}): Promise<CleanupReport> {
    const periods = parseInput(periodOptions, options, "options for stop");
    warnOfUnknownOptions(options, ["reason", ...Object.keys(periodOptions.shape)], state.emit);
    const hasInputToEnd = wrapper.reports.exited ? !linger : stdin !== null;
    if (!hasInputToEnd) periods.eofGraceMs ??= 0;
    return combineReports([await tree.stop(intentOf("closed", options.reason), periods)]);
  }
  return {
    ...{ leaseId: tree.lease.leaseId, pid: Number(tree.lease.adapterPid), stdin, stdout, stderr },
    stdio: [
      stdin,
      stdout,
      stderr,
      ...wrapper.child.stdio.slice(3, stdio.length).map((each) => each ?? null),
    ],
    get stderrTail() {
      return tree.stderrTail;
    },
    exited: wrapper.commandExited.then(async () => {
      // A command that has outlived its wrapper is gone only with its tree.
      if (!wrapper.reports.exited) await tree.ended;
      return wrapper.status;
    }),
    ended: tree.ended.then((ending) => {
      const { stopped } = tree.lease;
      return { ...ending, ...(stopped && { stopped }) };
    }),
    kill(signal = "SIGTERM") {
      const name = nameSignal(signal);
      if (wrapper.reports.exited) return Promise.resolve(false);
      return signalCommand({ observer, emit: state.emit }, tree.target, name);
    },
    stop,
    [Symbol.asyncDispose]: () => stop().then(() => undefined),
  };
}
