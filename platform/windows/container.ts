import { nextPoll } from "../pace.ts";
import type { Command, Container, Limits } from "../types.ts";
import { lastError, SELF, type Handle, type WindowsCalls } from "./calls.ts";
import { whenExited } from "./handle.ts";
import { listProcesses } from "./list.ts";
import { spawn } from "./spawn.ts";

const ACTIVE_PROCESS = 0x8;
const JOB_MEMORY = 0x200;
const BREAKAWAY_OK = 0x800;
const KILL_ON_JOB_CLOSE = 0x2000;
const ERROR_MORE_DATA = 234;

const LIMITS = { kind: 9, bytes: 144, flags: 16, processes: 40, memory: 120, peak: 136 };
const PID_LIST = { kind: 3, count: 4, pids: 8 };

/**
 * This process joins a Job before it starts anything, so no descendant is ever outside it. It holds
 * the Job's only handle: however it ends, Windows then terminates every member.
 */
export function contain(calls: WindowsCalls, command: Command, limits?: Limits): Container {
  const job = joinNewJob(calls, KILL_ON_JOB_CLOSE);
  // A program that asks to break away cannot start unless it may. It leaves only this inner Job.
  joinNewJob(calls, BREAKAWAY_OK);
  const ownBytes = peakOf(calls, job);
  if (limits) limitJob(calls, job, limits, ownBytes);
  const adapter = spawn(calls, command);

  return {
    adapterPid: adapter.pid,
    onlyKills: true,
    countsMembers: true,
    exited: whenExited(calls, adapter.handle).then((code) => ({ code })),
    peakBytes: () => peakOf(calls, job) - ownBytes,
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

/** This process is a member too, so room is added for it. */
function limitJob(calls: WindowsCalls, job: Handle, wanted: Limits, ownBytes: number): void {
  const { maxMemoryBytes, maxProcesses } = wanted;
  const limits = Buffer.alloc(LIMITS.bytes);
  const flags = (maxMemoryBytes ? JOB_MEMORY : 0) | (maxProcesses ? ACTIVE_PROCESS : 0);
  limits.writeUInt32LE(KILL_ON_JOB_CLOSE | flags, LIMITS.flags);
  if (maxProcesses) limits.writeUInt32LE(maxProcesses + 1, LIMITS.processes);
  if (maxMemoryBytes) limits.writeBigUInt64LE(BigInt(maxMemoryBytes + ownBytes), LIMITS.memory);
  if (!calls.SetInformationJobObject(job, LIMITS.kind, limits, limits.length)) {
    throw lastError(calls, "set its Job's limits");
  }
}

/** The most memory that all members have had committed at once, or 0. */
function peakOf(calls: WindowsCalls, job: Handle): number {
  const limits = Buffer.alloc(LIMITS.bytes);
  calls.QueryInformationJobObject(job, LIMITS.kind, limits, limits.length, null);
  return Number(limits.readBigUInt64LE(LIMITS.peak));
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
