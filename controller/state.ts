import { join, resolve } from "node:path";
import type { Target } from "../leases/cleanup/cleanup.ts";
import type { ReapOptions } from "../leases/cleanup/reap.ts";
import type { Observer } from "../leases/proof/observer.ts";
import { readHostSettings, saveHostSettings } from "../leases/store/host-settings.ts";
import { openStateDir, type StateDir } from "../leases/store/state-dir.ts";
import { Records } from "./acpx/records.ts";
import { createLegacy, type Unleased } from "./legacy/index.ts";
import { readSettings, sharedOptions, type LifecycleOptions, type Settings } from "./options.ts";
import { OwnerStore } from "./sessions/owner-store.ts";

export const OWNERS_FOLDER = "owners";

/** A state directory, with what sessions keep in it. */
export type SessionState = StateDir & {
  owners: OwnerStore;
  records: Records;
  /** What releases without these leases have left. */
  unleased?: Unleased;
};

export function addSessionStores(state: StateDir, settings: Settings): SessionState {
  const owners = new OwnerStore(join(state.path, OWNERS_FOLDER), state.files);
  const records = new Records([state.path, ...settings.olderStateDirs], state.files);
  return {
    ...state,
    owners,
    records,
    unleased: settings.legacy ? createLegacy({ ...state, owners, records }, settings) : undefined,
  };
}

/** Writes nothing, unless it is for a reap that is no dry run. */
export async function findUnleased(
  state: SessionState,
  observer: Observer,
  reap: ReapOptions = { dryRun: true },
): Promise<Target[]> {
  return (await state.unleased?.findTrees(observer, { mayWrite: !reap.dryRun })) ?? [];
}

/** Leaves a host's settings for the commands that run beside it. */
export function shareSettings(state: StateDir, settings: Settings): Promise<void> {
  const { olderStateDirs, gatewayStateDir, ...shared } = sharedOptions.parse(settings);
  return saveHostSettings(state, {
    ...shared,
    olderStateDirs: olderStateDirs.map((path) => resolve(path)),
    gatewayStateDir: gatewayStateDir && resolve(gatewayStateDir),
  });
}

/** Fills in the options that were not given from those of the state directory's last host. */
export function withHostSettings<Options extends LifecycleOptions>(options: Options): Options {
  const { stateDir, onEvent } = readSettings(options);
  const given = Object.entries<unknown>(options).filter(([, value]) => value !== undefined);
  const stored = readHostSettings(openStateDir(stateDir, onEvent), sharedOptions);
  return { ...options, ...stored, ...Object.fromEntries(given) };
}
