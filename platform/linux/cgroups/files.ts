/** The files of cgroup v2. A cgroup is known by the full path of its folder. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

export const MOUNT = "/sys/fs/cgroup";
export const CGROUPS_VARIABLE = "ACPX_LIFECYCLE_CGROUPS";
/** A cgroup with limited children can hold no process, so its own wait in a child of this name. */
export const LEAF = "acpx-host";

export function areCgroupsOff(): boolean {
  return process.env[CGROUPS_VARIABLE] === "off";
}

export function nameFor(leaseId: string): string {
  return `acpx-lease-${leaseId}`;
}

export function isSessionName(name: string): boolean {
  return /^acpx-lease-[\w-]+$/.test(name);
}

/** Undefined without cgroup v2, and for a process outside this cgroup namespace. */
export function cgroupOf(pid: number): string | undefined {
  if (!existsSync(join(MOUNT, "cgroup.controllers"))) return undefined;
  const path = /^0::(\/.*)$/m.exec(read(`/proc/${pid}`, "cgroup") ?? "")?.[1];
  return path === undefined || path.startsWith("/..") ? undefined : join(MOUNT, path, ".");
}

/** The cgroup that a host was started in, even while it waits in the leaf. */
export function homeOf(pid: number): string | undefined {
  const cgroup = areCgroupsOff() ? undefined : cgroupOf(pid);
  return cgroup !== undefined && basename(cgroup) === LEAF ? dirname(cgroup) : cgroup;
}

/** The cgroup itself, and then each one above it. */
export function lineOf(cgroup: string): string[] {
  return cgroup.startsWith(MOUNT) ? [cgroup, ...lineOf(dirname(cgroup))] : [];
}

/** A file is missing where its controller is off, and a cgroup can go at any time. */
export function read(cgroup: string, file: string): string | undefined {
  try {
    return readFileSync(join(cgroup, file), "utf8").trim();
  } catch {
    return undefined;
  }
}

export function readWords(cgroup: string, file: string): string[] {
  return read(cgroup, file)?.match(/\S+/g) ?? [];
}

/** For a file with a name and a number on each line. */
export function readCounts(cgroup: string, file: string): Record<string, number | undefined> {
  const lines = (read(cgroup, file) ?? "").matchAll(/^(\S+) (\d+)$/gm);
  return Object.fromEntries([...lines].map(([, name = "", count]) => [name, Number(count)]));
}

export function write(cgroup: string, file: string, value: string | number): void {
  writeFileSync(join(cgroup, file), String(value), { flag: "r+" });
}

/** False if the process is gone, or may not be moved there. */
export function move(pid: number, cgroup: string): boolean {
  try {
    write(cgroup, "cgroup.procs", pid);
    return true;
  } catch {
    return false;
  }
}

export function moveAll(from: string, to: string): void {
  // A process of another pid namespace is listed as 0, which would move this one.
  for (const pid of readWords(from, "cgroup.procs").map(Number).filter(Boolean)) move(pid, to);
}
