/** What this process was given by its caller, and Node has hidden or reset since. */
import { fstatSync, readdirSync, readlinkSync, statSync, type Stats } from "node:fs";
import { constants } from "node:os";
import { closeOnExec } from "../descriptors.ts";
import { call } from "../koffi.ts";
import type { Inheritance } from "../types.ts";
import { read } from "./proc.ts";

const FIRST_REAL_TIME = 34;
const LAST_SIGNAL = 64;
const F_DUPFD_CLOEXEC = 1030;

/**
 * Node resets every signal but the real-time ones before any script runs. A caller that ignores one
 * of four others has passed that on, whereas shells ignore the rest for themselves alone. `nohup`
 * leaves no process to ask, but the shell that ran it names it in `_`.
 */
export function findIgnoredSignals(): number[] {
  const { SIGALRM, SIGHUP, SIGUSR1, SIGUSR2 } = constants.signals;
  const callers = ignoredBy(process.ppid);
  if (process.env._?.endsWith("/nohup")) callers.push(SIGHUP);
  return [
    ...[SIGHUP, SIGUSR1, SIGUSR2, SIGALRM].filter((signal) => callers.includes(signal)),
    ...ignoredBy("self").filter((signal) => signal >= FIRST_REAL_TIME),
  ];
}

function ignoredBy(pid: number | "self"): number[] {
  const mask = BigInt(`0x${read(pid, "status")?.match(/^SigIgn:\s(\w+)/m)?.[1] ?? 0}`);
  const signals: number[] = [];
  for (let signal = 1; signal <= LAST_SIGNAL; signal++) {
    if ((mask >> BigInt(signal - 1)) & 1n) signals.push(signal);
  }
  return signals;
}

/**
 * Those beyond stdio. Node's own have no file, or are pipes with both ends here, and took the lowest
 * numbers that were free.
 */
export function findInheritedDescriptors(): number[] {
  const open = readdirSync("/proc/self/fd").flatMap((name) => {
    const file = Number(name) > 2 ? read("self", `fd/${name}`, readlinkSync) : undefined;
    return file === undefined ? [] : { fd: Number(name), file };
  });
  const hasNoFile = ({ file }: { file: string }): boolean => file.startsWith("anon_inode:");
  const first = Math.min(...open.filter(hasNoFile).map(({ fd }) => fd));
  const isOwnPipe = (fd: number, file: string): boolean =>
    fd > first &&
    file.startsWith("pipe:") &&
    open.some((other) => other.file === file && other.fd !== fd);
  return open
    .filter((each) => !hasNoFile(each) && !isOwnPipe(each.fd, each.file))
    .map(({ fd }) => fd);
}

/** Call it before the event loop turns, or Node reads the first messages on an IPC channel. */
export function takeInherited(): Inheritance {
  const descriptors = new Map(findInheritedDescriptors().map((fd) => [fd, fd]));
  // No helper of this process must hold one of the command's pipes open.
  for (const fd of descriptors.keys()) closeOnExec(fd);
  if (!process.channel) return { descriptors, env: {} };

  const env = readIpcVariables();
  const channel = Number(env.NODE_CHANNEL_FD);
  descriptors.set(channel, call("int fcntl(int, int, long)", channel, F_DUPFD_CLOEXEC, 3));
  process.disconnect();
  return { descriptors, env };
}

/** The variables that name this process's IPC channel, which Node has taken out of `process.env`. */
export function readIpcVariables(): NodeJS.ProcessEnv {
  const entries = read("self", "environ")?.match(/(?<=^|\0)NODE_CHANNEL_[^\0]*/g) ?? [];
  return Object.fromEntries(entries.map((entry) => entry.split("=") as [string, string]));
}

/** Gives a test of whether a process's stdout is what this one's stdout or stderr is now. */
export function rememberOutput(): (pid: number) => boolean {
  const idOf = ({ dev, ino }: Stats): string => `${dev} ${ino}`;
  const outputs = [1, 2].map((fd) => idOf(fstatSync(fd)));
  return (pid) =>
    outputs.includes(read(pid, "fd/1", (path) => idOf(statSync(path))) ?? "") &&
    read(pid, "fd/1", readlinkSync) !== "/dev/null";
}
