import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import type { Platform, Realm } from "../types.ts";

/** The back end is part of the namespace, because each counts births in its own unit. */
export function readLinuxRealm(backEnd: Platform["name"]): Realm {
  const namespaces = ["/proc/self/ns/pid", "/proc/self/ns/time"].filter((link) => existsSync(link));
  return {
    // Containers often lack a machine id, and have only their name.
    machine: readId("/etc/machine-id") || hostname(),
    // systemd's `ProcSubset=pid` hides this.
    boot: readId("/proc/sys/kernel/random/boot_id"),
    namespace: [backEnd, ...namespaces.map((link) => readlinkSync(link))].join(" "),
  };
}

function readId(file: string): string {
  return existsSync(file) ? readFileSync(file, "utf8").trim() : "";
}
