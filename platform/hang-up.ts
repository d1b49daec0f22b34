import { closeSync } from "node:fs";
import { call, type Koffi } from "./koffi.ts";
import type { Platform } from "./types.ts";

const EPOLL_CLOEXEC = 0x80000;
const EPOLL_CTL_ADD = 1;
const EPOLLRDHUP = 0x2000;
const STDIN = 0;

export function bindHangUpWatch(koffi: Koffi): NonNullable<Platform["watchHangUp"]> {
  return (fd, onHangUp) => {
    // Elsewhere only readability can be watched, which means a hang-up if nothing is ever sent.
    const signaller = process.platform === "linux" ? epollFor(fd) : fd;
    if (signaller === undefined || signaller === STDIN) return false;
    const watch = koffi.node.poll(signaller, { readable: true }, () => {
      watch.stop();
      onHangUp();
    });
    return true;
  };
}

/**
 * A descriptor that becomes readable when `fd` is hung up, and not for data. libuv would make `fd`
 * itself non-blocking, for the command too.
 */
function epollFor(fd: number): number | undefined {
  const epoll = call("int epoll_create1(int)", EPOLL_CLOEXEC);
  if (epoll < 0) return undefined;
  const event = Uint32Array.of(EPOLLRDHUP, 0, 0, 0);
  const status = call("int epoll_ctl(int, int, int, void *)", epoll, EPOLL_CTL_ADD, fd, event);
  if (status === 0) return epoll;
  closeSync(epoll);
  return undefined;
}
