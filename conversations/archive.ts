/** Copies of ACPX's records. Each resumes if it is copied back over its session's file. */
import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { makePrivateFolder } from "../leases/internal.ts";
import { retryWhileBusy } from "../platform/busy-file.ts";
import { archiveFolders, type SessionState } from "./state.ts";

type Stored = { acpx?: { reset_on_next_ensure?: boolean; session_options?: { env?: object } } };

/** A copy with a `name` is permanent. Without one, it overwrites the copy of the session's last discard. */
type Entry = { recordId: string; sessionKey: string; reason: string; name?: string };

export function nameOfCopy(time: number, id: string): string {
  return `${new Date(time).toISOString().slice(0, 10)}-${id}.json`;
}

/** Resolves to the copy's path. */
export async function archive(state: SessionState, entry: Entry): Promise<string> {
  const { recordId, sessionKey, reason, name } = entry;
  const path = name ? join(archiveFolders(state)[0], name) : discardedPathOf(state, recordId);
  if (name && existsSync(path)) return path;
  const content = cleanUp(await readFile(state.records.pathOf(recordId)));
  await makePrivateFolder(dirname(path));
  await retryWhileBusy(() => writeFileAtomic(path, content, { mode: 0o600 }));
  state.emit({ type: "archived", sessionKey, path, reason });
  return path;
}

/** Some copies still have the mark of their discard. A record that is the same as its copy was copied back. */
export function wasCopiedBack(state: SessionState, recordId: string): boolean {
  const copy = discardedPathOf(state, recordId);
  return (
    existsSync(copy) && readFileSync(copy).equals(readFileSync(state.records.pathOf(recordId)))
  );
}

function discardedPathOf(state: SessionState, recordId: string): string {
  return join(archiveFolders(state)[1], basename(state.records.pathOf(recordId)));
}

/** Drops the mark of a discard, and the session's variables, which can be secrets. A damaged record stays as it is. */
function cleanUp(content: Buffer): Buffer | string {
  try {
    const record = JSON.parse(content.toString()) as Stored;
    if (!record.acpx?.session_options?.env && !record.acpx?.reset_on_next_ensure) return content;
    delete record.acpx.reset_on_next_ensure;
    delete record.acpx.session_options?.env;
    return `${JSON.stringify(record, undefined, 2)}\n`;
  } catch {
    return content;
  }
}
