import type { LiveProcess, ProcessIdentity, Usage } from "../types.ts";
import type { WindowsCalls } from "./calls.ts";

const SYSTEM_PROCESS_INFORMATION = 5;
const STATUS_INFO_LENGTH_MISMATCH = 0xc0000004;
const FIRST_GUESS_BYTES = 512 * 1024;
/** Windows counts time in steps of 100 ns. */
export const STEPS_PER_MS = 10_000n;

/** Offsets in one process's record. */
const AT = {
  next: 0x0,
  threads: 0x4,
  created: 0x20,
  userTime: 0x28,
  kernelTime: 0x30,
  nameBytes: 0x38,
  name: 0x40,
  pid: 0x50,
  parentPid: 0x58,
  workingSet: 0x90,
  privateBytes: 0xb8,
  firstThread: 0x100,
};
const THREAD = { bytes: 0x50, created: 0x10, id: 0x30 };

export type SnapshotEntry = { process: LiveProcess; usage: Usage; threads(): ProcessIdentity[] };

/**
 * Every running process, by pid, in the order of their creation. Births do not give that order, since
 * they follow the clock when it is set back. Toolhelp would need a second look for each birth, which
 * other users' processes refuse, and by which a pid may have changed hands.
 */
export function readSnapshot(calls: WindowsCalls): Map<number, SnapshotEntry> {
  const records = query(calls);
  const base = calls.addressOf(records);
  const entries = new Map<number, SnapshotEntry>();

  for (let offset = 0, step = -1; step !== 0; offset += step) {
    const record = records.subarray(offset);
    step = record.readUInt32LE(AT.next);
    const pid = record.readUInt32LE(AT.pid);
    // Pid 0 stands for idle time. A process with no thread has exited, and a handle keeps it listed.
    if (pid === 0 || record.readUInt32LE(AT.threads) === 0) continue;

    const nameStart = Number(record.readBigUInt64LE(AT.name) - base);
    const process = {
      pid,
      birth: String(record.readBigUInt64LE(AT.created)),
      parentPid: record.readUInt32LE(AT.parentPid),
      name: records.toString("utf16le", nameStart, nameStart + record.readUInt16LE(AT.nameBytes)),
    };
    const cpuSteps = record.readBigUInt64LE(AT.userTime) + record.readBigUInt64LE(AT.kernelTime);
    const usage = {
      residentBytes: Number(record.readBigUInt64LE(AT.workingSet)),
      memoryBytes: Number(record.readBigUInt64LE(AT.privateBytes)),
      cpuMs: Number(cpuSteps / STEPS_PER_MS),
    };
    entries.set(pid, { process, usage, threads: () => threadsIn(record) });
  }
  return entries;
}

function threadsIn(record: Buffer): ProcessIdentity[] {
  return Array.from({ length: record.readUInt32LE(AT.threads) }, (_, index) => {
    const thread = record.subarray(AT.firstThread + index * THREAD.bytes);
    const birth = String(thread.readBigUInt64LE(THREAD.created));
    return { pid: thread.readUInt32LE(THREAD.id), birth };
  });
}

function query(calls: WindowsCalls): Buffer {
  for (let size = FIRST_GUESS_BYTES; ; size *= 2) {
    const records = Buffer.alloc(size);
    const status = calls.NtQuerySystemInformation(SYSTEM_PROCESS_INFORMATION, records, size, null);
    if (status === 0) return records;
    if (status !== STATUS_INFO_LENGTH_MISMATCH) {
      throw new Error(`Windows refused the process listing with status 0x${status.toString(16)}`);
    }
  }
}
