import type { Koffi } from "./koffi.ts";

const POLLOUT = 0x4;
const POLLERR = 0x8;
const POLLHUP = 0x10;

export type PosixCalls = {
  /** Takes this process out of reach of a signal aimed at its parent's whole group. */
  leaveParentGroup(): void;
  /** Whether the process that started this one died before anyone could note its pid. */
  wasOrphaned(): boolean;
};

export function bindPosixCalls(koffi: Koffi): PosixCalls {
  const libc = koffi.load(null);
  const setpgid = libc.func("int setpgid(int, int)") as (pid: number, group: number) => number;
  const getsid = libc.func("int getsid(int)") as (pid: number) => number;
  const poll = libc.func("int poll(void *, unsigned long, int)");

  function stdoutHasNoReader(): boolean {
    // Darwin reports nothing, not even a hang-up, unless some event is asked for.
    const pollfd = Int32Array.of(1, POLLOUT);
    poll(pollfd, 1, 0);
    const [, , , revents = 0] = new Int16Array(pollfd.buffer);
    return (revents & (POLLERR | POLLHUP)) !== 0;
  }

  return {
    leaveParentGroup: () => void setpgid(0, 0),
    wasOrphaned() {
      // A process that leads no session inherited it, so a parent in another one has adopted it.
      const session = getsid(0);
      return stdoutHasNoReader() || (session !== process.pid && session !== getsid(process.ppid));
    },
  };
}
