/**
 * Under `hidepid`, a user's own process has no entry in `/proc` if it forbids tracing, as ssh-agent
 * does. Its parent still lists it, and its user can still signal it.
 */
import type { LiveProcess } from "../types.ts";
import type { LinuxCalls } from "./calls.ts";
import { read, readChildren, readProcess } from "./proc.ts";

/** The options of a `/proc` that hides processes, or undefined. */
export function readHidingMount(): string | undefined {
  // The last mount covers the others.
  const mount = read("self", "mounts")
    ?.match(/^\S+ \/proc proc \S+/gm)
    ?.at(-1);
  return mount?.includes(",hidepid=") ? mount : undefined;
}

/** Its own birth cannot be read, so it goes by its parent's. Undefined if it is gone. */
export function describeHidden(
  calls: LinuxCalls,
  pid: number,
  parent: LiveProcess,
): LiveProcess | undefined {
  const family = calls.groupAndSession(pid);
  const { pid: parentPid, birth } = parent;
  return family && { pid, birth, parentPid, name: "(hidden)", hidden: true, ...family };
}

export function isStillChild({ pid, birth, parentPid }: LiveProcess): boolean {
  return readChildren(parentPid).includes(pid) && readProcess(parentPid)?.birth === birth;
}
