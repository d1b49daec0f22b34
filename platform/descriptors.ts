/** What Node cannot do with a file descriptor. Most of these need the addon, and do nothing without it. */
import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { call } from "./koffi.ts";

const AF_UNIX = 1;
const SOCK_STREAM = 1;
const SHUT_RD = 0;
const F_SETFD = 2;
const FD_CLOEXEC = 1;
const POLLIN = 0x1;
const POLLHUP = 0x10;
const POLLNVAL = 0x20;
/** Linux needs the flag. On macOS, Node starts a child with no descriptor but those that it names. */
const CLOSE_ON_EXEC: Record<string, number | undefined> = { linux: 0x80000, darwin: 0 };

export type SocketPair = { reader: number; writer: number };

/** What Node gives a child for its output, but with both ends in the caller's hands. */
export function openSocketPair(): SocketPair | undefined {
  const [flag, ends] = [CLOSE_ON_EXEC[process.platform], new Int32Array(2)];
  if (flag === undefined) return undefined;
  const status = call(
    "int socketpair(int, int, int, void *)",
    AF_UNIX,
    SOCK_STREAM | flag,
    0,
    ends,
  );
  return status === 0 ? { reader: Number(ends[0]), writer: Number(ends[1]) } : undefined;
}

/** Node warns when a worker thread closes a descriptor that Node did not open. */
export function closeDescriptor(fd: number): void {
  call("int close(int)", fd);
}

/** Closes this process's copy of stdin, stdout or stderr, so that the other end can see a command close its own. */
export function releaseStream(fd: number): void {
  try {
    closeSync(fd);
    // This takes the lowest free number, so that no later file is mistaken for stdio.
    openSync(devNull, "r+");
  } catch {
    // A sandbox may have no null device, and the stream is released all the same.
  }
}

/** Keeps a descriptor from this process's children. Node does that only for the low numbers that it inherits. */
export function closeOnExec(fd: number): void {
  call("int fcntl(int, int, long)", fd, F_SETFD, FD_CLOEXEC);
}

/** Makes writes to a socket fail, however many copies of its reading end are open. */
export function refuseWrites(reader: number): void {
  call("int shutdown(int, int)", reader, SHUT_RD);
}

/** Whether a read would not wait, and whether anyone is left to write. */
export function stateOf(fd: number): { isReadable: boolean; hasWriter: boolean } {
  const pollfd = Int32Array.of(fd, POLLIN);
  call("int poll(void *, unsigned long, int)", pollfd, 1, 0);
  const [, , , events = 0] = new Int16Array(pollfd.buffer);
  return { isReadable: (events & POLLIN) !== 0, hasWriter: (events & (POLLHUP | POLLNVAL)) === 0 };
}
