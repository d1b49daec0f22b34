import { cgroupOf, move } from "./files.ts";

/**
 * A child is born in its parent's cgroup, so this process is inside while it spawns. It goes back,
 * so that it still has memory to work with when the cgroup is full.
 */
export function withCgroup<T>(cgroup: string | undefined, spawn: (isInside: boolean) => T): T {
  const former = cgroup === undefined ? undefined : cgroupOf(process.pid);
  if (cgroup === undefined || former === undefined || !move(process.pid, cgroup)) {
    return spawn(false);
  }
  try {
    return spawn(true);
  } finally {
    move(process.pid, former);
  }
}
