/** Finds out where a host may make cgroups. It changes nothing. */
import { accessSync, constants, existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import {
  areCgroupsOff,
  CGROUPS_VARIABLE,
  homeOf,
  isSessionName,
  lineOf,
  nameFor,
  read,
  readWords,
} from "./files.ts";
import { placesOfUser, show, unitOf, type Unit } from "./systemd.ts";

/** The host's own cgroup is its to divide. */
type Delegated = { kind: "delegated"; home: string };
/** The user's systemd gives each session a scope in this slice. */
export type Scopes = { kind: "scope"; slice: string; service?: string; maxTasks: number };
type Nowhere = { kind: "none"; why: string; remedy: string };
export type Place = Delegated | Scopes;

const LIMIT_FILES = [
  ...["memory.max", "memory.high", "memory.swap.max"],
  ...["cpu.max", "cpuset.cpus", "io.max"],
];
const AS_A_SERVICE = "Run the host as a systemd service with Delegate=yes.";
const AS_A_USER =
  "Run the host as a service of the user's systemd, with no memory, CPU or IO limit of its own.";

/** A host that divides its cgroup has to move into a part of it, which not every host can bear. */
export async function findPlace(hostPid: number, mayDivide: boolean): Promise<Place | Nowhere> {
  if (areCgroupsOff()) return nowhere(`${CGROUPS_VARIABLE} is "off"`, "Unset it.");
  const home = homeOf(hostPid);
  if (home === undefined) {
    return nowhere("this system does not use cgroup v2", "Use a Linux with systemd and cgroup v2.");
  }
  const isUsers = home.startsWith(`${placesOfUser().slice}/`);
  if (lineOf(home).some((cgroup) => isSessionName(basename(cgroup)))) {
    return nowhere("the host is itself in a session with limits", "Run it outside that session.");
  }

  const unit = unitOf(home);
  if (!mayDivide) {
    if (unit && isUsers) return findSlice(home, unit, AS_A_USER);
    return nowhere("the host is in no user's systemd, and must stay in its own cgroup", AS_A_USER);
  }
  if (!unit) {
    const isOwn = process.geteuid?.() !== 0 && canDivide(home);
    return isOwn ? { kind: "delegated", home } : nowhere("the host has no cgroup of its own");
  }
  const { Delegate, KillMode = "" } = await show(unit, ["Delegate", "KillMode"]);
  // systemd could not start the unit again in a cgroup that a crash had left divided.
  const leavesProcesses = ["process", "none"].includes(KillMode);
  if (Delegate === "yes" && !leavesProcesses && canDivide(home)) return { kind: "delegated", home };

  const settings = `Delegate=yes${leavesProcesses ? " and KillMode=mixed" : ""}`;
  const remedy = unit.name.endsWith(".service") ? `Set ${settings} in ${unit.name}.` : undefined;
  if (isUsers) return findSlice(home, unit, remedy);
  // From a system service, a scope would outlive the unit, and escape its rules on devices and networks.
  if (Delegate !== "yes") return nowhere(`${unit.name} is not delegated`, remedy);
  if (leavesProcesses) return nowhere(`${unit.name} has KillMode=${KillMode}`, remedy);
  return nowhere(
    `${unit.name} cannot set limits in its cgroup`,
    "Set ProtectControlGroups=no, and check that the kernel's memory controller is on.",
  );
}

export function pathIn(place: Place, leaseId: string): string {
  const name = nameFor(leaseId);
  return join(place.kind === "scope" ? join(place.slice, `${name}.scope`) : place.home, name);
}

function findSlice(home: string, unit: Unit, remedy?: string): Scopes | Nowhere {
  const { manager, runtime } = placesOfUser();
  const slice = unit.isUsers ? dirname(unit.cgroup) : join(manager, "app.slice");
  const leftBehind = lineOf(home).filter((cgroup) => !lineOf(slice).includes(cgroup));
  const limit = LIMIT_FILES.find((file) =>
    leftBehind.some((cgroup) => /^\d/.test(read(cgroup, file) ?? "")),
  );
  if (limit) return nowhere(`a scope would escape the ${limit} of ${unit.name}`, remedy);
  if (!existsSync(join(runtime, "bus"))) {
    return nowhere("the user's systemd has no bus", "Install dbus-user-session, and log in again.");
  }
  if (!hasControllers(manager)) {
    const step = "Set Delegate=memory pids cpu in user@.service, and log in again.";
    return nowhere("the user's systemd cannot limit memory", step);
  }
  const tasks = leftBehind.map((cgroup) => Number(read(cgroup, "pids.max")) || Infinity);
  const service = unit.isUsers && unit.name.endsWith(".service") ? unit.name : undefined;
  return { kind: "scope", slice, service, maxTasks: Math.min(...tasks) };
}

function canDivide(cgroup: string): boolean {
  try {
    accessSync(join(cgroup, "cgroup.subtree_control"), constants.W_OK);
    return hasControllers(cgroup);
  } catch {
    return false;
  }
}

function hasControllers(cgroup: string): boolean {
  const offered = readWords(cgroup, "cgroup.controllers");
  return offered.includes("memory") && offered.includes("pids");
}

function nowhere(why: string, remedy = AS_A_SERVICE): Nowhere {
  return { kind: "none", why, remedy };
}
