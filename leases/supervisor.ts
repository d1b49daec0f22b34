import type { Readable, Writable } from "node:stream";
import { z } from "zod";
import { mergeEnvironment } from "../platform/environment.ts";
import { combineReports, type CleanupReport } from "./cleanup/cleanup.ts";
import type { ReapOptions } from "./cleanup/reap.ts";
import { LeaseHost } from "./host.ts";
import {
  parseInput,
  sharedSettings,
  supervisorOptions,
  text,
  warnOfUnknownOptions,
  type SupervisorOptions,
} from "./options.ts";
import { containmentOf, prepareHost, type Containment } from "./prepare.ts";
import { verifyOwnedTree, type OwnedProcessTree } from "./proof/owned-tree.ts";
import { StartError } from "./start/failure.ts";
import { programOf } from "./start/secrets.ts";
import { intentOf, type Ending } from "./store/ending.ts";
import { saveHostSettings } from "./store/host-settings.ts";
import type { AcpxProcessLease } from "./store/lease.ts";
import { createStateDir } from "./store/state-dir.ts";

const spawnOptions = z.object({
  /** Names the tree in its lease, in `ps` and in `stop`. Default: the program. */
  key: text.optional(),
  cwd: text.optional(),
  /** In place of this process's environment, whose `PATH` it gets if it has none. */
  env: z.record(z.string(), z.string().optional()).optional(),
});
const spawnInput = z.object({ command: text, args: z.array(z.string()), options: spawnOptions });

export type SpawnOptions = z.input<typeof spawnOptions>;

/** A command, and all that it starts. Disposing of it stops it. */
export interface SupervisedTree extends AsyncDisposable {
  readonly leaseId: string;
  readonly stdin: Writable;
  /** The command's own bytes, which wait here until they are read. */
  readonly stdout: Readable;
  /** The same, except that while nobody reads it, only the last MiB waits. */
  readonly stderr: Readable;
  /** Resolves once the whole tree is gone, whatever ended it. Never rejects. */
  readonly ended: Promise<Ending>;
  /** Ends its input, then sends SIGTERM, then SIGKILL, each only if the last was not enough. */
  stop(options?: { reason?: string }): Promise<CleanupReport>;
}

/** Disposing of it shuts it down. */
export interface Supervisor extends AsyncDisposable {
  readonly containment: Containment;
  /** No shell is involved. If the command cannot start, the error's `code` is the errno. */
  spawn(command: string, args?: readonly string[], options?: SpawnOptions): Promise<SupervisedTree>;
  /** Stops the trees that dead hosts left. Call it once at start-up; it is safe at any time. */
  reap(options?: ReapOptions): Promise<CleanupReport>;
  /** In every state, oldest first. */
  listLeases(): Promise<AcpxProcessLease[]>;
  verifyOwnedTree(lease: AcpxProcessLease): Promise<OwnedProcessTree | null>;
  /** Stops this supervisor's trees. */
  shutdown(): Promise<void>;
}

export async function createSupervisor(options: SupervisorOptions): Promise<Supervisor> {
  const settings = parseInput(supervisorOptions, options, "options");
  const state = await createStateDir(settings.stateDir, settings.onEvent);
  warnOfUnknownOptions(options, Object.keys(supervisorOptions.shape), state.emit);
  const prepared = await prepareHost(state, settings);
  await saveHostSettings(state, sharedSettings.parse(settings));
  const host = new LeaseHost(prepared);

  return {
    containment: containmentOf(prepared),
    spawn: (command, args = [], options = {}) => spawnTree(host, command, args, options),
    reap: (options) => host.reap(options),
    listLeases: () => state.leases.all(),
    verifyOwnedTree: (lease) => verifyOwnedTree(host.observer, lease),
    shutdown: () => host.shutdown(),
    [Symbol.asyncDispose]: () => host.shutdown(),
  };
}

async function spawnTree(
  host: LeaseHost,
  program: string,
  args: readonly string[],
  options: SpawnOptions,
): Promise<SupervisedTree> {
  parseInput(spawnInput, { command: program, args, options }, "input for spawn");
  warnOfUnknownOptions(options, Object.keys(spawnOptions.shape), host.state.emit);
  const command = [program, ...args] as const;
  const { key = programOf(command), cwd } = options;
  const env = options.env ? mergeEnvironment({ PATH: process.env.PATH }, options.env) : process.env;

  const tree = await host.open({ key, command, cwd, env });
  const { stdin, stdout, stderr } = await tree.start().catch((error: unknown) => {
    if (!(error instanceof StartError)) throw error;
    throw new StartError(`"${key}" did not start: ${error.message}`, error.code);
  });
  const stop: SupervisedTree["stop"] = async ({ reason } = {}) =>
    combineReports([await tree.stop(intentOf("closed", reason))]);
  return {
    leaseId: tree.lease.leaseId,
    stdin: stdin as Writable,
    stdout,
    stderr,
    ended: tree.ended,
    stop,
    [Symbol.asyncDispose]: () => stop().then(() => undefined),
  };
}
