import {
  describeFailure,
  inspect,
  LeaseTarget,
  sumUsage,
  type AcpxProcessLease,
  type Activity,
  type Observer,
  type TreeStatus,
  type TreeUsage,
} from "../../leases/internal.ts";
import { createPacer } from "../../platform/pace.ts";
import type { Platform } from "../../platform/types.ts";
import { normalizeSessionOwner } from "../../visibility/index.ts";
import type { RecordSummary } from "../records/records.ts";
import type { SessionState } from "../state.ts";
import { notesIn, type AcpSessionOwner, type OwnerRecord } from "./owner-store.ts";

/**
 * A session, with whatever is known of its owner. It fits the visibility model's `row`. While it has
 * processes, it has their usage, terminals included, and says whether it is busy.
 */
export type AcpSessionRow = Partial<AcpSessionOwner & TreeUsage & Activity> & {
  key: string;
  sessionKey: string;
  backend: "acpx";
  createdAt: number;
  lastUsedAt: number;
  agent?: string;
  recordId: string;
  cwd: string;
  closed: boolean;
  /** Of a record beyond 16 MiB, only the first few messages are counted. */
  messageCount: number;
  /** ACPX keeps the last 200 messages, and 8,000 characters of each. The agent has the rest. */
  historyTrimmed?: true;
  /** The latest lease, in any state. */
  leaseId?: string;
  /** That lease, while it is unfinished. */
  lease?: AcpxProcessLease;
};

export type RowSource = { state: SessionState; observer: Observer<Platform> };

/** One pass over each store, however many sessions there are. Oldest first. */
export async function listRows(source: RowSource, trees?: TreeStatus[]): Promise<AcpSessionRow[]> {
  const { state } = source;
  const records = (await state.records.all()).sort((a, b) => a.createdAt - b.createdAt);
  const owners = new Map((await state.owners.all()).map((owner) => [owner.sessionKey, owner]));
  const treesByKey = Map.groupBy(trees ?? (await findTrees(source)), (tree) => tree.sessionKey);

  const pace = createPacer();
  const rows = new Map<string, AcpSessionRow>();
  for (const record of records) {
    const { sessionKey } = record;
    const ours = owners.get(sessionKey);
    // One-shot runs share a key. Its row is the record last used, or else the newest.
    const current = rows.get(sessionKey)?.recordId;
    if (current === undefined || current !== ours?.recordId) {
      rows.set(sessionKey, toRow(record, ours, treesByKey.get(sessionKey) ?? []));
    }
    await pace();
  }
  return [...rows.values()];
}

/** The rows of the sessions that have one of these trees. No other session is read. */
export function listRowsOf(state: SessionState, trees: TreeStatus[]): AcpSessionRow[] {
  return [...Map.groupBy(trees, ({ sessionKey }) => sessionKey)]
    .flatMap(([sessionKey, itsTrees]) => {
      const found = sessionKey === undefined ? undefined : findStored(state, sessionKey);
      return found ? toRow(found.record, found.ours, itsTrees) : [];
    })
    .sort((a, b) => a.createdAt - b.createdAt);
}

export async function findRow(
  source: RowSource,
  sessionKey: string,
): Promise<AcpSessionRow | undefined> {
  const found = findStored(source.state, sessionKey);
  return found && toRow(found.record, found.ours, await findTrees(source, sessionKey));
}

function findStored(
  { owners, records }: SessionState,
  sessionKey: string,
): { record: RecordSummary; ours?: OwnerRecord } | undefined {
  const ours = owners.find(sessionKey);
  for (const recordId of new Set([ours?.recordId ?? sessionKey, sessionKey])) {
    const record = records.find(recordId);
    if (record?.sessionKey === sessionKey) return { record, ours };
  }
  return undefined;
}

/** Nothing else points to a one-shot run that plain ACPX stored. Its key leads to the newest. */
export async function indexOneShots({ owners, records, emit }: SessionState): Promise<void> {
  try {
    for (const [sessionKey, ids] of records.listOneShots()) {
      if (owners.has(sessionKey)) continue;
      const runs = ids
        .flatMap((id) => records.find(id) ?? [])
        .sort((a, b) => a.createdAt - b.createdAt);
      await owners.update({ sessionKey, recordId: runs.at(-1)?.recordId });
    }
  } catch (error) {
    emit({
      type: "problem",
      reason: `one-shot runs could not be indexed: ${describeFailure(error)}`,
    });
  }
}

export function isTrimmed(record: RecordSummary, ours: OwnerRecord | undefined): boolean {
  const { full, hasCutText } = record;
  const { firstMessageId = "not noted" } = notesIn(ours, record);
  return hasCutText || (full !== undefined && full.firstMessageId !== firstMessageId);
}

async function findTrees(source: RowSource, only?: string): Promise<TreeStatus[]> {
  const leases = await source.state.leases.unfinished();
  const wanted = leases.filter(({ sessionKey }) => only === undefined || sessionKey === only);
  return inspect(
    source,
    wanted.map((lease) => new LeaseTarget(source.state, lease)),
    leases,
  );
}

function toRow(
  record: RecordSummary,
  ours: OwnerRecord | undefined,
  trees: TreeStatus[],
): AcpSessionRow {
  const { sessionKey, recordId, cwd, closed, createdAt, lastUsedAt, messageCount } = record;
  const lease = trees.find(({ leaseId }) => leaseId === ours?.leaseId)?.lease;
  return {
    key: sessionKey,
    sessionKey,
    backend: "acpx",
    createdAt,
    ...(ours?.owner ?? normalizeSessionOwner({ key: sessionKey })),
    ...(ours?.agent !== undefined && { agent: ours.agent }),
    recordId,
    cwd,
    closed,
    lastUsedAt,
    messageCount,
    ...(isTrimmed(record, ours) && { historyTrimmed: true }),
    ...(ours?.leaseId !== undefined && { leaseId: ours.leaseId }),
    ...(lease && { lease }),
    ...(trees.some(({ processCount }) => processCount) && sumUsage(trees)),
    ...activityOf(trees),
  };
}

function activityOf(trees: TreeStatus[]): Partial<Activity> {
  const working = trees.find(({ busy }) => busy);
  if (working) return { busy: true, busySince: working.busySince };
  const times = trees.flatMap(({ idleSince }) => idleSince ?? []);
  return times.length > 0 ? { busy: false, idleSince: Math.max(...times) } : {};
}
