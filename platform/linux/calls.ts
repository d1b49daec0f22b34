import { constants as fileConstants } from "node:fs";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { call, tryLibc, type Koffi } from "../koffi.ts";
import type { Command, Delivery, ExitStatus } from "../types.ts";
import { KEEP_LIMIT } from "./proc.ts";

const SYS_PIDFD_SEND_SIGNAL = 424;
const SYS_PIDFD_OPEN = 434;
const PR_SET_CHILD_SUBREAPER = 36;
const PR_GET_CHILD_SUBREAPER = 37;
const RLIMIT_RSS = 5;
const RLIMIT_LOCKS = 10;
const LARGEST_MARK = 2n ** 62n;
const F_SETFD = 2;
const F_GETFL = 3;
const F_SETFL = 4;
const WNOHANG = 1;
const RUSAGE_LONGS = 18;
const POSIX_SPAWN_SETSIGDEF = 0x04;
const POSIX_SPAWN_SETSIGMASK = 0x08;
const POSIX_SPAWN_SETSID = 0x80;
/** Room for libc's opaque `posix_spawnattr_t` or `sigset_t`, on any architecture. */
const OPAQUE_BYTES = 1024;
const { EINVAL, ENOENT, ESRCH } = constants.errno;

type Limit = { soft: bigint; hard: bigint };

export type SpawnOptions = {
  inNewSession: boolean;
  ignoredSignals?: readonly number[];
  /** Those to pass on beyond stdio. */
  descriptors: readonly number[];
  onSpawned?: (pid: number) => void;
};

/** A child's figures include those of the children that it has collected. */
type EndedChild = { pid: number; status: ExitStatus; peakBytes: number; cpuMs: number };

export type LinuxCalls = {
  /** Undefined if no process has this pid. */
  openPidfd(pid: number): number | undefined;
  /** Node warns when a worker thread closes a descriptor that Node did not open. */
  closePidfd(pidfd: number): void;
  signalPidfd(pidfd: number, signal: number): Delivery;
  /** Calls back once, and keeps the event loop alive until then. False if the process is gone. */
  onExit(pid: number, listener: () => void): boolean;
  becomeSubreaper(): void;
  /** Linux no longer enforces the limit on file locks, so it is free to carry a number. */
  setMark(mark: string): void;
  /** Tells without changing this process's own. */
  canSetMark(): boolean;
  /** Stops this process from handing down a request to be kept that was meant for its host. */
  dropKeepLimit(): void;
  /** Works for a process that `/proc` hides. Undefined if it is gone. */
  groupAndSession(pid: number): { groupId: number; sessionId: number } | undefined;
  pageBytes(): number;
  /** Starts a command with this very environment, and the default action for every other signal. */
  spawn(command: Command, options: SpawnOptions): number;
  /** Collects one child that has ended, or says why there is none. */
  reapChild(): EndedChild | "all running" | "childless";
};

export function bindLinuxCalls(koffi: Koffi): LinuxCalls {
  const bind = (prototype: string): ((...args: unknown[]) => number) => call.bind(null, prototype);
  const syscall = bind("long syscall(long, long, long, long, long)");
  const close = bind("int close(int)");
  const wait4 = bind("int wait4(int, void *, int, void *)");
  const prlimit = bind("int prlimit(int, int, void *, void *)");

  function getLimit(resource: number): Limit {
    const limit = new BigUint64Array(2);
    prlimit(0, resource, null, limit);
    const [soft = 0n, hard = 0n] = limit;
    return { soft, hard };
  }
  const setLimit = (resource: number, { soft, hard }: Limit): boolean =>
    prlimit(0, resource, BigUint64Array.of(soft, hard), null) === 0;

  const calls: LinuxCalls = {
    openPidfd(pid) {
      const pidfd = syscall(SYS_PIDFD_OPEN, pid, 0, 0, 0);
      if (pidfd >= 0) return pidfd;
      const errno = koffi.errno();
      // The last two mean that the pid now names a thread.
      if (errno === ESRCH || errno === EINVAL || errno === ENOENT) return undefined;
      throw systemError("pidfd_open", errno);
    },
    closePidfd: (pidfd) => void close(pidfd),
    signalPidfd(pidfd, signal) {
      if (syscall(SYS_PIDFD_SEND_SIGNAL, pidfd, signal, 0, 0) === 0) return "sent";
      return koffi.errno() === ESRCH ? "gone" : "denied";
    },
    onExit(pid, listener) {
      const pidfd = calls.openPidfd(pid);
      if (pidfd === undefined) return false;
      const watch = koffi.node.poll(pidfd, { readable: true }, () => {
        watch.stop();
        listener();
      });
      return true;
    },
    becomeSubreaper() {
      const prctl = bind("int prctl(int, long, long, long, long)");
      if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0) throw systemError("prctl", koffi.errno());
    },
    setMark(mark) {
      // Under a lowered hard limit this fails, and the environment is the only inherited evidence.
      setLimit(RLIMIT_LOCKS, { ...getLimit(RLIMIT_LOCKS), soft: BigInt(mark) });
    },
    canSetMark() {
      const limit = getLimit(RLIMIT_LOCKS);
      return limit.hard >= LARGEST_MARK && setLimit(RLIMIT_LOCKS, limit);
    },
    dropKeepLimit() {
      const { soft, hard } = getLimit(RLIMIT_RSS);
      if (String(soft) !== KEEP_LIMIT) return;
      setLimit(RLIMIT_RSS, { soft: hard === soft ? soft - 1n : hard, hard });
    },
    groupAndSession(pid) {
      const groupId = bind("int getpgid(int)")(pid);
      const sessionId = bind("int getsid(int)")(pid);
      return groupId < 0 || sessionId < 0 ? undefined : { groupId, sessionId };
    },
    pageBytes: () => bind("int getpagesize()")(),
    spawn(command, { inNewSession, ignoredSignals = [], descriptors, onSpawned }) {
      const attributes = new Uint8Array(OPAQUE_BYTES);
      const defaults = new Uint8Array(OPAQUE_BYTES).fill(0xff);
      for (const signal of ignoredSignals) bind("int sigdelset(void *, int)")(defaults, signal);
      const flags =
        POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | (inNewSession ? POSIX_SPAWN_SETSID : 0);
      bind("int posix_spawnattr_init(void *)")(attributes);
      bind("int posix_spawnattr_setsigdefault(void *, void *)")(attributes, defaults);
      bind("int posix_spawnattr_setflags(void *, short)")(attributes, flags);

      // Node marks even its stdio close-on-exec.
      const fcntl = bind("int fcntl(int, int, long)");
      for (const fd of [0, 1, 2, ...descriptors]) fcntl(fd, F_SETFD, 0);
      // Node makes stderr non-blocking when a script so much as loads `node:util`.
      fcntl(2, F_SETFL, fcntl(2, F_GETFL, 0) & ~fileConstants.O_NONBLOCK);

      const spawn = bind("int posix_spawnp(void *, str, void *, void *, str *, void *)");
      const environment: unknown = koffi.decode(tryLibc()?.symbol("environ"), "void *");
      const pid = new Int32Array(1);
      const errno = spawn(pid, command[0], null, attributes, [...command, null], environment);
      if (errno !== 0) throw systemError("posix_spawnp", errno);
      onSpawned?.(Number(pid[0]));
      return Number(pid[0]);
    },
    reapChild() {
      const status = new Int32Array(1);
      const usage = new BigInt64Array(RUSAGE_LONGS);
      const pid = wait4(-1, status, WNOHANG, usage);
      if (pid <= 0) return pid === 0 ? "all running" : "childless";
      const word = Number(status[0]);
      const [userS = 0n, userUs = 0n, systemS = 0n, systemUs = 0n, peakKib = 0n] = usage;
      return {
        pid,
        peakBytes: Number(peakKib) * 1024,
        cpuMs: Number(userS + systemS) * 1000 + Number(userUs + systemUs) / 1000,
        status: word & 0x7f ? { signal: word & 0x7f } : { code: (word >> 8) & 0xff },
      };
    },
  };

  // An old kernel or a seccomp filter refuses pidfds. Find out now, while falling back is possible.
  calls.closePidfd(calls.openPidfd(process.pid) ?? -1);
  // An emulator may have pidfds and still no subreapers.
  if (bind("int prctl(int, void *)")(PR_GET_CHILD_SUBREAPER, new Int32Array(1)) < 0) {
    throw systemError("prctl", koffi.errno());
  }
  return calls;
}

function systemError(call: string, errno: number): Error {
  const code = getSystemErrorName(-errno);
  return Object.assign(new Error(`${call} failed with ${code}`), { code });
}
