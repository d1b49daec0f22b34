import type { LiveProcess } from "../types.ts";
import type { WindowsCalls } from "./calls.ts";

const SYSTEM_PROCESS_INFORMATION = 5;
const STATUS_INFO_LENGTH_MISMATCH = 0xc0000004;
const FIRST_GUESS_BYTES = 512 * 1024;

/** Offsets in one process's record. */
const AT = {
  next: 0x0,
  threads: 0x4,
  created: 0x20,
  nameBytes: 0x38,
  name: 0x40,
  pid: 0x50,
  parentPid: 0x58,
  workingSet: 0x90,
};

export type SnapshotEntry = { process: LiveProcess; residentBytes: number };

/**
 * Every running process, by pid. Toolhelp would need a second look for each creation time, which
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
    entries.set(pid, { process, residentBytes: Number(record.readBigUInt64LE(AT.workingSet)) });
  }
  return entries;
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
