/**
 * Finds the records whose pid is in use. Among many records it starts from the live processes, and
 * reads none unless there is an orphan that the last search cannot have accounted for. Its note of
 * that search only says which records to read: each still needs its live proof.
 */
import { join } from "node:path";
import { z } from "zod";
import { StateFiles, UNREADABLE, versioned } from "../../leases/store/files.ts";
import type { ProcessSystem } from "../../platform/types.ts";
import type { Records, RecordSummary } from "../acpx/records.ts";
import { mayHaveHost, mayHaveStarted } from "./proof.ts";

/** So few are simply read each time. */
const FEW_RECORDS = 500;
/** ACPX stores an agent's pid once it has opened its session, which takes less time than this. */
const LONGEST_START_MS = 10 * 60_000;

const NOTE = versioned(
  z.object({
    searchedAt: z.number(),
    namespace: z.string(),
    stamp: z.string().optional(),
    recordIds: z.array(z.string()),
  }),
);

export async function findRunningRecords(
  { path: stateDir, records }: { path: string; records: Records },
  system: ProcessSystem,
  mayWrite: boolean,
): Promise<RecordSummary[]> {
  if (!records.areMoreThan(0)) return [];
  const [searchedAt, stamp] = [Date.now(), records.stamp()];
  const [table, { namespace }] = await Promise.all([system.list(), system.realm()]);
  const search = (): Promise<RecordSummary[]> => records.findByPid((pid) => !!table.at(pid));
  if (!records.areMoreThan(FEW_RECORDS)) return search();

  // A note that cannot be read or written costs only time, so neither is reported.
  const [files, path] = [new StateFiles(() => undefined), join(stateDir, "legacy-search.json")];
  const stored = files.read(path, NOTE);
  const isUsable = stored !== UNREADABLE && stored?.namespace === namespace;
  const last = isUsable && stored.searchedAt <= searchedAt ? stored : undefined;
  const since = (last?.searchedAt ?? 0) - LONGEST_START_MS;
  const hasNewOrphan = table.all.some(
    (entry) => !mayHaveHost(entry, table) && system.timeOf(entry.birth) > since,
  );
  if (!hasNewOrphan || (stamp !== undefined && stamp === last?.stamp)) {
    return last?.recordIds.flatMap((recordId) => records.find(recordId) ?? []) ?? [];
  }

  // Among so many, some pids have been reused, which is not worth a report.
  const running = (await search()).filter((record) =>
    mayHaveStarted(record, system.timeOf(table.at(record.pid ?? 0)?.birth ?? "0")),
  );
  const note = { searchedAt, namespace, stamp, recordIds: running.map(({ recordId }) => recordId) };
  if (mayWrite) await files.write(path, note).catch(() => undefined);
  return running;
}
