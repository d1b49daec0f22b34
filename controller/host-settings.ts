import { resolve } from "node:path";
import {
  openStateDir,
  readHostSettings,
  saveHostSettings,
  type StateDir,
} from "../leases/internal.ts";
import { readSettings, sharedOptions, type LifecycleOptions, type Settings } from "./options.ts";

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
