/** Makes a session's cgroup inside one that holds processes, and puts all that back. */
import { existsSync, mkdirSync, readdirSync, rmdirSync } from "node:fs";
import { basename, dirname, join, normalize } from "node:path";
import { setTimeout } from "node:timers/promises";
import { errorCode } from "../../errors.ts";
import {
  areCgroupsOff,
  cgroupOf,
  isSessionName,
  LEAF,
  MOUNT,
  moveAll,
  nameFor,
  readWords,
  write,
} from "./files.ts";

const ATTEMPTS = 40;
const PAUSE_MS = 50;

export function leafBeside(cgroup: string): string {
  return join(dirname(cgroup), LEAF);
}

/** A lease is only a file, so the path in it is checked before anything is done there. */
export function isCgroupOf(leaseId: string, path: string): boolean {
  const isInMount = path === normalize(path) && path.startsWith(`${MOUNT}/`);
  return isInMount && basename(path) === nameFor(leaseId) && !areCgroupsOff();
}

export function makeCgroup(cgroup: string): Promise<void> {
  const [parent, leaf] = [dirname(cgroup), leafBeside(cgroup)];
  return whileBusy(() => {
    for (const folder of [cgroup, leaf]) if (!existsSync(folder)) mkdirSync(folder);
    moveAll(parent, leaf);
    write(parent, "cgroup.subtree_control", "+memory +pids");
    try {
      // With this, a thousand busy processes get one session's share of the CPU.
      write(parent, "cgroup.subtree_control", "+cpu");
    } catch {
      // It is not always on offer, and the limits hold without it.
    }
  });
}

/** What still runs in it goes to the cgroup above, or to the leaf while other sessions remain. */
export function removeCgroup(cgroup: string): Promise<void> {
  const [parent, leaf] = [dirname(cgroup), leafBeside(cgroup)];
  return whileBusy(() => {
    dissolve(cgroup, leaf);
    if (!existsSync(leaf) || readdirSync(parent).some(isSessionName)) return;
    const controllers = readWords(parent, "cgroup.subtree_control").map((name) => `-${name}`);
    if (controllers.length > 0) write(parent, "cgroup.subtree_control", controllers.join(" "));
    dissolve(leaf, parent);
  }).catch((error: unknown) => {
    // systemd removes a scope as soon as it is empty.
    if (existsSync(cgroup)) throw error;
  });
}

/** Takes what is left in a removed cgroup's scope into this process's own cgroup, where it may. */
export function emptyScopeOf(cgroup: string): void {
  const [scope, own] = [dirname(cgroup), cgroupOf(process.pid)];
  if (own !== undefined && basename(scope) === `${basename(cgroup)}.scope`) moveAll(scope, own);
}

/** A program that manages cgroups itself may have made some inside. */
function dissolve(cgroup: string, into: string): void {
  if (!existsSync(cgroup)) return;
  for (const entry of readdirSync(cgroup, { withFileTypes: true })) {
    if (entry.isDirectory()) dissolve(join(cgroup, entry.name), into);
  }
  moveAll(cgroup, into);
  rmdirSync(cgroup);
}

/**
 * A process that is forking or exiting keeps a cgroup busy for a moment. Each attempt is
 * synchronous, so that no other session of this process sees it half done.
 */
async function whileBusy(attempt: () => void): Promise<void> {
  for (let left = ATTEMPTS; ; left--) {
    try {
      attempt();
      return;
    } catch (error) {
      if (errorCode(error) !== "EBUSY" || left === 0) throw error;
    }
    await setTimeout(PAUSE_MS);
  }
}
