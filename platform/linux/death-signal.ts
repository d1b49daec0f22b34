/**
 * When a process dies, the kernel closes its pipes one end at a time, and signals the owner of the
 * end that is still open. An owner is held as a process or a group, and never as a number.
 */
import { closeDescriptor } from "../descriptors.ts";
import { call } from "../koffi.ts";

const O_ASYNC = 0x2000;
const O_CLOEXEC = 0x80000;
const F_SETFL = 4;
const F_SETOWN = 8;
const F_SETSIG = 10;
/** Each takes two descriptors, which the rest of a host must not go short of. */
const MOST_OWNERS = 200;

export function deliverAtDeath(ids: readonly number[], signal: number): (() => void) | undefined {
  if (ids.length > MOST_OWNERS) return undefined;
  const ends: number[] = [];
  const callOff = (): void => {
    for (const end of ends) fcntl(end, F_SETFL, 0);
    ends.splice(0).forEach(closeDescriptor);
  };
  const arm = (id: number): boolean => {
    const pipe = openPipe();
    ends.push(...pipe);
    // One that has no owner has gone, and needs no signal.
    const armEnd = (end: number): boolean =>
      !fcntl(end, F_SETOWN, id) || (fcntl(end, F_SETSIG, signal) && fcntl(end, F_SETFL, O_ASYNC));
    return pipe.length > 0 && pipe.every(armEnd);
  };

  // The signals that follow need two descriptors of their own.
  const spare = openPipe();
  const isArmed = ids.every(arm);
  spare.forEach(closeDescriptor);
  if (isArmed) return callOff;
  callOff();
  return undefined;
}

function openPipe(): number[] {
  const ends = new Int32Array(2);
  return call("int pipe2(void *, int)", ends, O_CLOEXEC) === 0 ? [...ends] : [];
}

function fcntl(fd: number, command: number, value: number): boolean {
  return call("int fcntl(int, int, long)", fd, command, value) === 0;
}
