import { existsSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { createEmitter, type Emit } from "../events.ts";
import { makePrivateFolder, StateFiles, unwritable } from "./files.ts";
import { LeaseStore } from "./lease-store.ts";
import { Notes } from "./notes.ts";

/** One state directory, opened without writing to it. */
export type StateDir = {
  /** With links resolved, since that is how the OS names a running executable. */
  path: string;
  wrapperRoot: string;
  files: StateFiles;
  leases: LeaseStore;
  notes: Notes;
  emit: Emit;
};

export function openStateDir(stateDir: string, onEvent?: Emit): StateDir {
  const path = canonical(stateDir);
  const emit = createEmitter(onEvent);
  const files = new StateFiles(emit);
  return {
    path,
    wrapperRoot: join(path, "wrappers"),
    files,
    leases: new LeaseStore(join(path, "leases"), files),
    notes: new Notes(join(path, "notes"), files),
    emit,
  };
}

/** Makes the directory first, since only a path that exists can have its links resolved. */
export async function createStateDir(stateDir: string, onEvent?: Emit): Promise<StateDir> {
  await makePrivateFolder(stateDir).catch((error: unknown) => {
    throw unwritable(stateDir, error);
  });
  return openStateDir(stateDir, onEvent);
}

/** Our files are private, so a host could not read those that root wrote for it. */
export function assertOwnStateDir(stateDir: string): void {
  if (process.geteuid?.() !== 0) return;
  const owner = [join(stateDir, "instance.json"), stateDir]
    .map((path) => statSync(path, { throwIfNoEntry: false })?.uid)
    .find((uid) => uid !== undefined);
  if (!owner) return;
  throw new Error(
    `${stateDir} belongs to user ${owner}, who could not read what root writes there. ` +
      `Nothing was changed. Run this as that user, for example with: sudo -u '#${owner}'`,
  );
}

export function canonical(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : resolve(path);
}
