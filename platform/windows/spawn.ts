import type { Command } from "../types.ts";
import { lastError, type Handle, type WindowsCalls } from "./calls.ts";
import { prepareInvocation } from "./command.ts";

const STANDARD_STREAMS = [-10, -11, -12];
const HANDLE_FLAG_INHERIT = 0x1;
const STARTF_USESTDHANDLES = 0x100;
const CREATE_NO_WINDOW = 0x8000000;

const STARTUP_INFO = { bytes: 104, flags: 60, streams: 80 };
const PROCESS_INFO = { bytes: 24, process: 0, thread: 8, pid: 16 };

/**
 * Starts a command on this process's stdio. libuv cannot do so without a console window, and its own
 * Job lets grandchildren break away.
 */
export function spawn(calls: WindowsCalls, command: Command): { pid: number; handle: Handle } {
  const { executable, line } = prepareInvocation(command);
  const writableLine = Buffer.from(`${line}\0`, "utf16le");
  // A console that is there is shared, Ctrl+C included. Without one, Windows would open a window.
  const flags = calls.GetConsoleCP() ? 0 : CREATE_NO_WINDOW;
  const startup = inheritStdio(calls);
  const started = Buffer.alloc(PROCESS_INFO.bytes);

  const args = [executable, writableLine, null, null, 1, flags, null, null, startup, started];
  if (!calls.CreateProcessW(...args)) throw lastError(calls, "start it");
  calls.CloseHandle(started.readBigInt64LE(PROCESS_INFO.thread));
  return {
    pid: started.readUInt32LE(PROCESS_INFO.pid),
    handle: Number(started.readBigInt64LE(PROCESS_INFO.process)),
  };
}

function inheritStdio(calls: WindowsCalls): Buffer {
  const startup = Buffer.alloc(STARTUP_INFO.bytes);
  startup.writeUInt32LE(STARTUP_INFO.bytes);
  startup.writeUInt32LE(STARTF_USESTDHANDLES, STARTUP_INFO.flags);
  for (const [index, stream] of STANDARD_STREAMS.entries()) {
    const handle = calls.GetStdHandle(stream);
    // Node makes these uninheritable as it starts.
    calls.SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    startup.writeBigInt64LE(BigInt(handle), STARTUP_INFO.streams + index * 8);
  }
  return startup;
}
