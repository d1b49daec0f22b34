import { nextPoll } from "../pace.ts";
import type { Command, Container } from "../types.ts";
import { lastError, SELF, type Handle, type WindowsCalls } from "./calls.ts";
import { whenExited } from "./handle.ts";
import { listProcesses } from "./list.ts";
import { spawn } from "./spawn.ts";

const BREAKAWAY_OK = 0x800;
const KILL_ON_JOB_CLOSE = 0x2000;
const ERROR_MORE_DATA = 234;

const LIMITS = { kind: 9, bytes: 144, flags: 16 };
const PID_LIST = { kind: 3, count: 4, pids: 8 };

/**
 * This process joins a Job before it starts anything, so no descendant is ever outside it. It holds
 * the Job's only handle: however it ends, Windows then terminates every member.
 */
export function contain(calls: WindowsCalls, command: Command): Container {
  const job = joinNewJob(calls, KILL_ON_JOB_CLOSE);
  // A program that asks to break away cannot start unless it may. It leaves only this inner Job.
  joinNewJob(calls, BREAKAWAY_OK);
  const adapter = spawn(calls, command);

  return {
    adapterPid: adapter.pid,
    onlyKills: true,
    countsMembers: true,
    exited: whenExited(calls, adapter.handle).then((code) => ({ code })),
    isEmpty: () => otherMembers(calls, job).size === 0,
    async list() {
      // In this order, a pid that changes hands in between names a process that is already dead.
      const table = await listProcesses(calls);
      const pids = otherMembers(calls, job);
      return { table, members: table.all.filter(({ pid }) => pids.has(pid)) };
    },
    changed: nextPoll,
  };
}

function joinNewJob(calls: WindowsCalls, flags: number): Handle {
  const limits = Buffer.alloc(LIMITS.bytes);
  limits.writeUInt32LE(flags, LIMITS.flags);
  const job = calls.CreateJobObjectW(null, null);
  const joined =
    job &&
    calls.SetInformationJobObject(job, LIMITS.kind, limits, limits.length) &&
    calls.AssignProcessToJobObject(job, SELF);
  if (!joined) throw lastError(calls, "make a Job to hold it");
  return job;
}

function otherMembers(calls: WindowsCalls, job: Handle, room = 256): Set<number> {
  const list = Buffer.alloc(PID_LIST.pids + room * 8);
  if (!calls.QueryInformationJobObject(job, PID_LIST.kind, list, list.length, null)) {
    if (calls.GetLastError() === ERROR_MORE_DATA) return otherMembers(calls, job, room * 4);
    throw lastError(calls, "list the Job's members");
  }
  const pids = Array.from({ length: list.readUInt32LE(PID_LIST.count) }, (_, index) =>
    list.readUInt32LE(PID_LIST.pids + index * 8),
  );
  return new Set(pids.filter((pid) => pid !== process.pid));
}
