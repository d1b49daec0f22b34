import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import type { ProcessSystem } from "../platform/types.ts";
import { createEmitter, type Emit } from "./events.ts";
import type { Settings } from "./options.ts";
import { StateFiles } from "./state/files.ts";
import { LeaseStore } from "./state/lease-store.ts";
import { OwnerStore } from "./state/owner-store.ts";

/** One state directory, opened without writing to it. */
export type State = {
  settings: Settings;
  /** With links resolved, since that is how the OS names a running executable. */
  stateDir: string;
  wrapperRoot: string;
  files: StateFiles;
  leases: LeaseStore;
  owners: OwnerStore;
  emit: Emit;
};

/** What every decision about a process is taken with. */
export type Context = State & { gatewayInstanceId: string; system: ProcessSystem };

export function openState(settings: Settings): State {
  const stateDir = canonical(settings.stateDir);
  const emit = createEmitter(settings.onEvent);
  const files = new StateFiles(emit);
  return {
    settings,
    stateDir,
    wrapperRoot: join(stateDir, "wrappers"),
    files,
    leases: new LeaseStore(join(stateDir, "leases"), files),
    owners: new OwnerStore(join(stateDir, "owners"), files),
    emit,
  };
}

export function canonical(path: string): string {
  return existsSync(path) ? realpathSync(path) : resolve(path);
}
