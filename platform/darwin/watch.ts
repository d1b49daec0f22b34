import { fstatSync } from "node:fs";
import type { OpenKqueue } from "./kqueue.ts";
import { CONSTANTS } from "./layout.ts";

const { EVFILT_PROC, EVFILT_READ, NOTE_EXIT } = CONSTANTS;

/** False if the process is gone. */
export function watchExit(open: OpenKqueue, pid: number, onExit: () => void): boolean {
  return watchEnd(open, [pid, EVFILT_PROC, NOTE_EXIT], onExit);
}

/** The descriptor is not read, and stays as blocking as it was. */
export function watchHangUp(open: OpenKqueue, fd: number, onHangUp: () => void): boolean {
  const file = fstatSync(fd);
  return (file.isSocket() || file.isFIFO()) && watchEnd(open, [fd, EVFILT_READ], onHangUp);
}

function watchEnd(
  open: OpenKqueue,
  what: [subject: number, filter: number, notes?: number],
  onEnd: () => void,
): boolean {
  const queue = open(() => {
    if (!queue.take().some(({ hasEnded }) => hasEnded)) return;
    queue.close();
    onEnd();
  });
  if (queue.watch(...what)) return true;
  queue.close();
  return false;
}
