/**
 * When a process dies, the kernel closes its pipes one end at a time, and signals the owner of the
 * end that is still open. An owner is held as a process or a group, and never as a number.
 */
import { closeDescriptor } from "../descriptors.ts";
import { call } from "../koffi.ts";
import type { DeathSignal } from "../types.ts";

const O_ASYNC = 0x2000;
const O_CLOEXEC = 0x80000;
const F_SETFL = 4;
const F_SETOWN = 8;
const F_SETSIG = 10;

export function deliverAtDeath(signal: number): DeathSignal<number> | undefined {
  const ends = new Int32Array(2);
  if (call("int pipe2(void *, int)", ends, O_CLOEXEC) !== 0) return undefined;
  const setOnBothEnds = (command: number, value: number): void => {
    for (const end of ends) call("int fcntl(int, int, long)", end, command, value);
  };

  setOnBothEnds(F_SETSIG, signal);
  setOnBothEnds(F_SETFL, O_ASYNC);
  return {
    aimAt: (id) => setOnBothEnds(F_SETOWN, id),
    callOff() {
      setOnBothEnds(F_SETFL, 0);
      ends.forEach(closeDescriptor);
    },
  };
}
