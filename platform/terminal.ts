/** Terminals and job control. Without the addon, nothing has a group, and nothing is moved. */
import { closeSync, openSync } from "node:fs";
import { groupExists } from "./kill.ts";
import { call, tryLibc } from "./koffi.ts";

const POSIX_SPAWN_SETPGROUP = 0x2;
/** Room for libc's opaque `posix_spawnattr_t`. */
const OPAQUE_BYTES = 1024;

export const HAS_JOB_CONTROL = process.platform !== "win32";
/** The signals that stop a job and can be caught. */
export const STOPPING: NodeJS.Signals[] = ["SIGTSTP", "SIGTTIN", "SIGTTOU"];

/** The group that this process was started in. */
export type CallersJob = {
  group: number;
  /** Otherwise the caller is a script or a program, which is a part of the job. */
  callerIsShell: boolean;
  hasTerminal: boolean;
};

export function readCallersJob(): CallersJob {
  const group = groupOf(0);
  const callerIsShell = groupOf(process.ppid) !== group;
  return { group, callerIsShell, hasTerminal: foregroundGroup() === group };
}

/** Loading `node:tty` would cost the wrapper 5 ms and most of a MiB, so libc is asked if it can be. */
export function isTerminal(fd: number): boolean {
  if (tryLibc()) return call("int isatty(int)", fd) === 1;
  return process.getBuiltinModule("node:tty").isatty(fd);
}

/** Negative if it is not known. */
export function groupOf(pid: number): number {
  return call("int getpgid(int)", pid);
}

export function ownSession(): number {
  return call("int getsid(int)", 0);
}

/** Takes this process out of its group and away from its terminal. It must not lead that group. */
export function startSession(): void {
  call("int setsid()");
}

/** The group that has the keyboard of this process's terminal, if it has one. */
export function foregroundGroup(): number | undefined {
  const group = withTerminal((fd) => call("int tcgetpgrp(int)", fd));
  return group > 0 ? group : undefined;
}

/** A caller in the background must be ignoring SIGTTOU. */
export function giveTerminalTo(group: number): void {
  withTerminal((fd) => call("int tcsetpgrp(int, int)", fd, group));
}

/** A shell takes its terminal back from a command that was killed holding it. A script cannot. */
export function reclaimTerminal({ group, callerIsShell, hasTerminal }: CallersJob): void {
  if (callerIsShell || !hasTerminal) return;
  if (!groupExists(foregroundGroup() ?? group)) giveTerminalTo(group);
}

export function joinGroup(group: number): boolean {
  return call("int setpgid(int, int)", 0, group) === 0;
}

/** A group's leader cannot found another, so it joins one that a shell founds and leaves at once. */
export function leaveGroup(): boolean {
  if (groupOf(0) !== process.pid) return joinGroup(0);
  const [attributes, pid] = [new Uint8Array(OPAQUE_BYTES), new Int32Array(1)];
  call("int posix_spawnattr_init(void *)", attributes);
  call("int posix_spawnattr_setflags(void *, short)", attributes, POSIX_SPAWN_SETPGROUP);
  const spawn = "int posix_spawn(void *, str, void *, void *, str *, str *)";
  if (call(spawn, pid, "/bin/sh", null, attributes, ["sh", "-c", ":", null], [null])) return false;
  const hasJoined = joinGroup(Number(pid[0]));
  call("int waitpid(int, void *, int)", pid[0], null, 0);
  return hasJoined;
}

function withTerminal(use: (fd: number) => number): number {
  let fd: number;
  try {
    fd = openSync("/dev/tty", "r");
  } catch {
    return -1;
  }
  const result = use(fd);
  closeSync(fd);
  return result;
}
