/** One process, through a handle that keeps it apart from whoever gets its pid next. */
import { LONGEST_TIMER_MS } from "../clock.ts";
import { lastError, type Handle, type WindowsCalls } from "./calls.ts";

export const ACCESS = { terminate: 0x1, readMemory: 0x10, query: 0x1000, wait: 0x100000 };

const ERROR_ACCESS_DENIED = 5;
const ERROR_INVALID_PARAMETER = 87;
const STILL_ACTIVE = 259;
const INFINITE = 0xffffffff;
const ONCE = 0x8;

type Unopened = "gone" | "denied";

export function openProcess(calls: WindowsCalls, pid: number, access: number): Handle | Unopened {
  const handle = calls.OpenProcess(access, 0, pid);
  if (handle) return handle;
  const code = calls.GetLastError();
  if (code === ERROR_INVALID_PARAMETER) return "gone";
  if (code === ERROR_ACCESS_DENIED) return "denied";
  throw lastError(calls, `open process ${pid}`);
}

export function withProcess<T>(
  calls: WindowsCalls,
  pid: number,
  access: number,
  use: (handle: Handle) => T,
): T | Unopened {
  const handle = openProcess(calls, pid, access);
  if (typeof handle === "string") return handle;
  try {
    return use(handle);
  } finally {
    calls.CloseHandle(handle);
  }
}

export function birthOf(calls: WindowsCalls, handle: Handle): string {
  const [created, unused] = [Buffer.alloc(8), Buffer.alloc(8)];
  if (!calls.GetProcessTimes(handle, created, unused, unused, unused)) {
    throw lastError(calls, "read a process's creation time");
  }
  return String(created.readBigUInt64LE());
}

/** Undefined while the process runs, and if it chose the very code that stands for that. */
export function exitCodeOf(calls: WindowsCalls, handle: Handle): number | undefined {
  const code = Int32Array.of(STILL_ACTIVE);
  calls.GetExitCodeProcess(handle, code);
  return code[0] === STILL_ACTIVE ? undefined : code[0];
}

/** Resolves to the exit code. A thread of Windows's own waits, since Node's pool may have just one. */
export function whenExited(calls: WindowsCalls, handle: Handle): Promise<number> {
  const { promise, resolve } = Promise.withResolvers<number>();
  const onExit = calls.callbackFor(() => resolve(exitCodeOf(calls, handle) ?? STILL_ACTIVE));
  if (!calls.RegisterWaitForSingleObject(Buffer.alloc(8), handle, onExit, null, INFINITE, ONCE)) {
    throw lastError(calls, "wait for a process");
  }
  // Node knows nothing of that wait, and would exit.
  const stayAlive = setInterval(() => undefined, LONGEST_TIMER_MS);
  return promise.finally(() => clearInterval(stayAlive));
}
