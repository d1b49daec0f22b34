import type { CleanupReport } from "./cleanup/cleanup.ts";
import type { ReapOptions } from "./cleanup/reap.ts";
import { LeaseHost } from "./host.ts";
import {
  onlyGiven,
  parseInput,
  sharedSettings,
  supervisorOptions,
  warnOfUnknownOptions,
  type SupervisorOptions,
} from "./options.ts";
import { containmentOf, prepareHost, type Containment } from "./prepare.ts";
import { verifyOwnedTree, type OwnedProcessTree } from "./proof/owned-tree.ts";
import { SupervisedChild } from "./spawn/child.ts";
import { planSpawn, spawnOptions, type SpawnOptions, type SpawnPlan } from "./spawn/options.ts";
import { spawnTree, type SupervisedTree } from "./spawn/tree.ts";
import { saveHostSettings } from "./store/host-settings.ts";
import type { AcpxProcessLease } from "./store/lease.ts";
import { createStateDir } from "./store/state-dir.ts";

/** With these options, a command has three pipes. */
type PipedOptions = SpawnOptions & { stdio?: "pipe" };

/** Disposing of it shuts it down. */
export interface Supervisor extends AsyncDisposable {
  readonly containment: Containment;
  /** The waits that it was given as options. For the others, an MCP transport has defaults of its own. */
  readonly givenPeriods: Pick<SupervisorOptions, "eofGraceMs" | "graceMs">;
  /** No shell is involved. If the command cannot start, the error's `code` is the errno. */
  spawn(command: string, args?: readonly string[], options?: PipedOptions): Promise<SupervisedTree>;
  spawn(
    command: string,
    args: readonly string[],
    options: SpawnOptions,
  ): Promise<SupervisedTree<null>>;
  /** The same in the shape of a `ChildProcess`, at once. A failure to start is its `error` event. */
  spawnChild(command: string, args?: readonly string[], options?: PipedOptions): SupervisedChild;
  spawnChild(
    command: string,
    args: readonly string[],
    options: SpawnOptions,
  ): SupervisedChild<null>;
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

  function plan(
    command: string,
    args: readonly string[] = [],
    given: SpawnOptions = {},
  ): SpawnPlan {
    const planned = planSpawn(prepared.platform, command, args, given);
    // No command has a window, so an SDK that asks for none needs no warning.
    warnOfUnknownOptions(given, [...Object.keys(spawnOptions.shape), "windowsHide"], state.emit);
    return planned;
  }

  return {
    containment: containmentOf(prepared),
    givenPeriods: onlyGiven({ eofGraceMs: options.eofGraceMs, graceMs: options.graceMs }) ?? {},
    async spawn(...input: Parameters<typeof plan>) {
      return (await spawnTree(host, plan(...input))).tree as SupervisedTree;
    },
    spawnChild(...input: Parameters<typeof plan>) {
      const planned = plan(...input);
      return new SupervisedChild<never>(planned, spawnTree(host, planned));
    },
    reap: (options) => host.reap(options),
    listLeases: () => state.leases.all(),
    verifyOwnedTree: (lease) => verifyOwnedTree(host.observer, lease),
    shutdown: () => host.shutdown(),
    [Symbol.asyncDispose]: () => host.shutdown(),
  };
}
