import { constants } from "node:os";
import type { LiveProcess } from "../types.ts";
import { readNumber, readText, split, sysctl, type DarwinCalls } from "./calls.ts";
import { CONSTANTS, PRIVATE, STRUCTS } from "./layout.ts";

const { CTL_KERN, KERN_PROC, KERN_PROC_ALL, KERN_PROC_PID } = CONSTANTS;
const { P_TRACED, P_WEXIT, SSTOP, SZOMB } = CONSTANTS;
/** Darwin has no more pids than this. */
const MOST_PIDS = 100_000;
const FIND_ZOMBIES = 1;

export const LAUNCHD = 1;

export type Ids = {
  /** Counts up from boot, so it is never reused and a parent's is the lower. */
  uniqueId: number;
  /** Outlasts the parent, unless the orphan goes on to exec. */
  parentUniqueId: number;
  /** Changes at every exec, and no two processes share one. */
  version: number;
  /** The parent's version at the fork. It outlasts an exec, but older systems do not keep it. */
  originalParentVersion: number | undefined;
};

export type DarwinProcess = LiveProcess & Partial<Ids>;

let pidBuffer: Int32Array | undefined;

/** One instant's pids, zombies included. */
export function readPids(calls: DarwinCalls): number[] {
  pidBuffer ??= new Int32Array(MOST_PIDS);
  const count = calls.proc_listallpids(pidBuffer, pidBuffer.byteLength);
  if (count <= 0) throw calls.failure("proc_listallpids");
  // Pid 0 is the kernel, but to `getsid` it is the caller.
  return [...pidBuffer.subarray(0, count)].filter((pid) => pid > 0);
}

export function readProcess(calls: DarwinCalls, pid: number): LiveProcess | undefined {
  const row = Buffer.alloc(STRUCTS.process.size);
  const length = sysctl(calls, [CTL_KERN, KERN_PROC, KERN_PROC_PID, pid], row);
  if (length === undefined) throw calls.failure("sysctl");
  return length === 0 ? undefined : parseProcess(row);
}

/** Every user's running processes, by pid. */
export function readProcesses(calls: DarwinCalls): Map<number, LiveProcess> {
  const name = [CTL_KERN, KERN_PROC, KERN_PROC_ALL];
  for (let size = sysctl(calls, name); size !== undefined; size *= 2) {
    const rows = Buffer.alloc(size);
    const length = sysctl(calls, name, rows);
    if (length !== undefined) {
      const all = split(rows.subarray(0, length), STRUCTS.process).map(parseProcess);
      return new Map(all.filter((entry) => entry !== undefined).map((entry) => [entry.pid, entry]));
    }
    if (calls.errno() !== constants.errno.ENOMEM) break;
  }
  throw calls.failure("sysctl");
}

export function readIds(calls: DarwinCalls, pid: number): Ids | undefined {
  const { size, fields } = PRIVATE.ids;
  const ids = Buffer.alloc(size);
  const flavor = PRIVATE.PROC_PIDUNIQIDENTIFIERINFO;
  if (calls.proc_pidinfo(pid, flavor, FIND_ZOMBIES, ids, size) !== size) return undefined;
  return {
    uniqueId: readNumber(ids, fields.uniqueId),
    parentUniqueId: readNumber(ids, fields.parentUniqueId),
    version: readNumber(ids, fields.version),
    originalParentVersion: readNumber(ids, fields.originalParentVersion) || undefined,
  };
}

export function readSession(calls: DarwinCalls, pid: number): number | undefined {
  const session = calls.getsid(pid);
  return session < 0 ? undefined : session;
}

/** Parents come before their children, whatever the clock has done. */
export function oldestFirst<T extends Partial<Ids>>(processes: readonly T[]): T[] {
  const age = ({ uniqueId = Number.MAX_SAFE_INTEGER }: T): number => uniqueId;
  return processes.toSorted((a, b) => age(a) - age(b));
}

function parseProcess(row: Buffer): LiveProcess | undefined {
  const { fields } = STRUCTS.process;
  const [status, flags] = [readNumber(row, fields.status), readNumber(row, fields.flags)];
  if (status === SZOMB) return undefined;
  return {
    pid: readNumber(row, fields.pid),
    birth: String(readNumber(row, fields.seconds) * 1e6 + readNumber(row, fields.microseconds)),
    // A debugger becomes the parent of whatever it attaches to, which is no descent.
    parentPid: readNumber(row, flags & P_TRACED ? fields.parentBeforeTracing : fields.parentPid),
    groupId: readNumber(row, fields.groupId),
    name: readText(row, fields.name),
    stopped: status === SSTOP,
    exiting: (flags & P_WEXIT) !== 0,
  };
}
