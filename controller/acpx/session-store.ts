import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { createFileSessionStore, type AcpSessionRecord, type AcpSessionStore } from "acpx/runtime";
import type { State } from "../context.ts";
import type { Launches } from "../launch/launches.ts";
import { makePrivateFolder } from "../state/files.ts";
import { locateRecord } from "./records.ts";

/** ACPX's own file store. Saving also links a record to its lease, and loses no conversation. */
export function createSessionStore(state: State, launches: Launches): AcpSessionStore {
  const storeOf = (recordId: string): AcpSessionStore =>
    createFileSessionStore({ stateDir: locateRecord(state, recordId).stateDir });

  /** ACPX resets a session by saving a new, empty record over the old one. */
  async function archiveIfReplaced(next: AcpSessionRecord): Promise<void> {
    const { path: current } = locateRecord(state, next.acpxRecordId);
    if (next.messages.length > 0 || !existsSync(current)) return;
    const previous = await storeOf(next.acpxRecordId).load(next.acpxRecordId);
    if (previous?.messages.length === 0) return;

    // Of the conversations that were discarded on purpose, only a session's last is kept.
    const folder = join(state.stateDir, "archive");
    const path = previous?.acpx?.reset_on_next_ensure
      ? join(folder, "discarded", basename(current))
      : join(folder, `${new Date().toISOString().slice(0, 10)}-${randomUUID()}.json`);
    await makePrivateFolder(dirname(path));
    await copyFile(current, path);
    const reason = previous ? "its conversation is being replaced" : "it could not be read";
    state.emit({ type: "archived", sessionKey: next.name, path, reason });
  }

  async function linkToLease({
    acpxRecordId: recordId,
    name,
    pid,
  }: AcpSessionRecord): Promise<void> {
    const sessionKey = name ?? recordId;
    // A record keeps its pid after its process has gone, and another session's root may have it now.
    const [launch] = launches.where(
      ({ lease, hasSession, isRunning }) =>
        !hasSession && isRunning && lease.rootPid === pid && lease.sessionKey === sessionKey,
    );
    if (!launch) return;
    [launch.recordId, launch.hasSession] = [recordId, true];
    await state.owners.update({ sessionKey, recordId, leaseId: launch.lease.leaseId });
  }

  return {
    load: (recordId) => storeOf(recordId).load(recordId),
    async save(record) {
      await archiveIfReplaced(record);
      await linkToLease(record);
      await storeOf(record.acpxRecordId).save(record);
    },
  };
}
