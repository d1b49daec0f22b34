/** A write that was cut off leaves a draft, which holds all or part of a conversation. */
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { namesIn } from "../leases/internal.ts";
import { retryWhileBusy } from "../platform/busy-file.ts";
import { archiveFolders, type SessionState } from "./state.ts";

type Drafts = { abandoned: string[]; byRecord: Map<unknown, string[]> };

/** ACPX writes in a folder of its own, and an archive is written beside its final name. */
const DRAFT = /^acpx-write-(?!.*\.json$)|\.json\.\d+$/;
const RECORD_ID = /"acpx_record_id":\s*("(?:[^"\\]|\\.)*")/;
/** No write that is still under way is this old. */
const ABANDONED_AFTER_MS = 60_000;

export function findDrafts(state: SessionState): Drafts {
  const paths = [...state.records.folders, ...archiveFolders(state)].flatMap((folder) =>
    namesIn(folder).flatMap((name) => (DRAFT.test(name) ? join(folder, name) : [])),
  );
  const isAbandoned = (path: string): boolean =>
    Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > ABANDONED_AFTER_MS;
  return { abandoned: paths.filter(isAbandoned), byRecord: Map.groupBy(paths, recordIdIn) };
}

export async function removeAll(paths: string[] = []): Promise<void> {
  const remove = (path: string): void => rmSync(path, { recursive: true, force: true });
  await Promise.all(paths.map((path) => retryWhileBusy(() => Promise.resolve(path).then(remove))));
}

function recordIdIn(draft: string): unknown {
  try {
    const file = statSync(draft).isDirectory() ? join(draft, "record.json") : draft;
    return JSON.parse(RECORD_ID.exec(readFileSync(file, "utf8"))?.[1] ?? "");
  } catch {
    return undefined;
  }
}
