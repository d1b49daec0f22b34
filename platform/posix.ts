import { call } from "./koffi.ts";

const POLLOUT = 0x4;
const POLLERR = 0x8;
const POLLHUP = 0x10;

/** Takes this process out of reach of a signal aimed at its parent's whole group. */
export function leaveParentGroup(): void {
  call("int setpgid(int, int)", 0, 0);
}

/** Whether the process that started this one died before anyone could note its pid. */
export function wasOrphaned(): boolean {
  const sessionOf = (pid: number): number => call("int getsid(int)", pid);
  // A process that leads no session inherited it, so a parent in another one has adopted it.
  const session = sessionOf(0);
  return stdoutHasNoReader() || (session !== process.pid && session !== sessionOf(process.ppid));
}

function stdoutHasNoReader(): boolean {
  // Darwin reports nothing, not even a hang-up, unless some event is asked for.
  const pollfd = Int32Array.of(1, POLLOUT);
  call("int poll(void *, unsigned long, int)", pollfd, 1, 0);
  const [, , , revents = 0] = new Int16Array(pollfd.buffer);
  return (revents & (POLLERR | POLLHUP)) !== 0;
}
