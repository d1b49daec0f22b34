import type { WindowsCalls } from "./calls.ts";

const FILE_TYPE_PIPE = 3;
const PIPE_INFO = { kind: 24, bytes: 40, state: 32 };
const CONNECTED = 3;
const POLL_MS = 250;

/** Windows tells of a pipe's end only to its reader, so the pipe's state is asked for in turns. */
export function watchHangUp(calls: WindowsCalls, fd: number, onHangUp: () => void): boolean {
  const pipe = calls.uv_get_osfhandle(fd);
  if (calls.GetFileType(pipe) !== FILE_TYPE_PIPE) return false;
  const [progress, info] = [Buffer.alloc(16), Buffer.alloc(PIPE_INFO.bytes)];

  // On another thread, since the question waits for as long as the command is blocked in a read.
  function ask(): void {
    calls.NtQueryInformationFile.async(pipe, progress, info, info.length, PIPE_INFO.kind, hear);
  }
  function hear(_: unknown, status: number): void {
    if (status === 0 && info.readUInt32LE(PIPE_INFO.state) !== CONNECTED) onHangUp();
    else setTimeout(ask, POLL_MS).unref();
  }
  ask();
  return true;
}
