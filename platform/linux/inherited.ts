/** What this process was given by its caller, and Node has hidden or reset since. */
import { fstatSync, readdirSync, readlinkSync, statSync, type Stats } from "node:fs";
import { constants } from "node:os";
import { read } from "./proc.ts";

const FIRST_REAL_TIME = 34;
const LAST_SIGNAL = 64;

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

/** Node has taken these variables, and would read the channel that they name. */
export function handOnIpc(): void {
  for (const entry of read("self", "environ")?.match(/(?<=^|\0)NODE_CHANNEL_[^\0]*/g) ?? []) {
    const [name = "", value] = entry.split("=");
    process.env[name] = value;
  }
}

/** Gives a test of whether a process's stdout is what this one's stdout or stderr is now. */
export function rememberOutput(): (pid: number) => boolean {
  const idOf = ({ dev, ino }: Stats): string => `${dev} ${ino}`;
  const outputs = [1, 2].map((fd) => idOf(fstatSync(fd)));
  return (pid) =>
    outputs.includes(read(pid, "fd/1", (path) => idOf(statSync(path))) ?? "") &&
    read(pid, "fd/1", readlinkSync) !== "/dev/null";
}
