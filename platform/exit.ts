import { constants } from "node:os";
import { tryLibc, type Libc } from "./koffi.ts";
import type { ExitStatus } from "./types.ts";

const RLIMIT_CORE = 4;
const PR_SET_DUMPABLE = 4;
const DUMPS_CORE = /^SIG(QUIT|ILL|TRAP|ABRT|IOT|EMT|BUS|FPE|SEGV|XCPU|XFSZ|SYS)$/;

/**
 * Ends this process as a command ended, dying by the signal if it is one. It dumps no core, which
 * would overwrite the command's.
 */
export function exitWith(status: ExitStatus): never {
  const libc = tryLibc();
  if ("signal" in status && prepareToDie(libc, status.signal)) {
    process.kill(process.pid, status.signal);
  }
  // Pid 1 survives its own signals.
  const code = "code" in status ? status.code : 128 + status.signal;
  // Node's own exit takes a millisecond, and has nothing to flush.
  libc?.func("void _exit(int)")(code);
  process.exit(code);
}

/** Returns once this process is continued, or at once where no shell is there to continue it. */
export function stopBy(signal: NodeJS.Signals): void {
  const listeners = process.listeners(signal);
  process.removeAllListeners(signal).kill(process.pid, signal);
  for (const listener of listeners) process.on(signal, listener);
}

export function signalName(signal: number): string | undefined {
  return Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
}

/** Restores the signal's default action. False if a core dump cannot be ruled out. */
function prepareToDie(libc: Libc | undefined, signal: number): boolean {
  if (libc) {
    libc.func("int setrlimit(int, void *)")(RLIMIT_CORE, new BigUint64Array(2));
    // Linux ignores the limit where cores go to a program, such as systemd's.
    if (process.platform === "linux") libc.func("int prctl(int, long)")(PR_SET_DUMPABLE, 0);
    libc.func("void *signal(int, void *)")(signal, null);
    return true;
  }

  const name = signalName(signal);
  if (name && name !== "SIGKILL") {
    // Removing a signal's last listener restores its default action, even where Node ignores it.
    process.on(name, () => undefined).removeAllListeners(name);
  }
  return !DUMPS_CORE.test(name ?? "");
}
