import type { CleanupReport } from "./cleanup/cleanup.ts";
import type { ReapOptions } from "./cleanup/reap.ts";
import { LeaseHost } from "./host.ts";
import {
  parseInput,
  sharedSettings,
  supervisorOptions,
  warnOfUnknownOptions,
  type SupervisorOptions,
} from "./options.ts";
import { containmentOf, prepareHost, type Containment } from "./prepare.ts";
import { verifyOwnedTree, type OwnedProcessTree } from "./proof/owned-tree.ts";
import { saveHostSettings } from "./store/host-settings.ts";
import type { AcpxProcessLease } from "./store/lease.ts";
import { createStateDir } from "./store/state-dir.ts";
import { spawnTree, type SpawnOptions, type SupervisedTree } from "./supervised-tree.ts";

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
