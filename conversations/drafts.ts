/** A write that was cut off leaves a draft, which holds all or part of a conversation. */
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { namesIn } from "../leases/internal.ts";
import { retryWhileBusy } from "../platform/busy-file.ts";
import { archiveFolders, type SessionState } from "./state.ts";

/** ACPX writes in a folder of its own, and an archive is written beside its final name. */
const DRAFT = /^acpx-write-(?!.*\.json$)|\.json\.\d+$/;
const RECORD_ID = /"acpx_record_id":\s*("(?:[^"\\]|\\.)*")/;
/** No write that is still under way is this old. */
const ABANDONED_AFTER_MS = 60_000;

export function findDrafts(state: SessionState): {
  abandoned: string[];
  of(recordId: string): string[];
} {
  const paths = [...state.records.folders, ...archiveFolders(state)].flatMap((folder) =>
    namesIn(folder).flatMap((name) => (DRAFT.test(name) ? join(folder, name) : [])),
  );
  const ageOf = (path: string): number =>
    Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0);
  const byRecord = Map.groupBy(paths, quotedRecordIdIn);
  return {
    abandoned: paths.filter((path) => ageOf(path) > ABANDONED_AFTER_MS),
    of: (recordId) => byRecord.get(JSON.stringify(recordId)) ?? [],
  };
}

export async function removeAll(paths: string[]): Promise<void> {
  const remove = (path: string): void => rmSync(path, { recursive: true, force: true });
  await Promise.all(paths.map((path) => retryWhileBusy(() => Promise.resolve(path).then(remove))));
}

function quotedRecordIdIn(draft: string): string | undefined {
  try {
    const file = statSync(draft).isDirectory() ? join(draft, "record.json") : draft;
    return RECORD_ID.exec(readFileSync(file, "utf8"))?.[1];
  } catch {
    return undefined;
  }
}
