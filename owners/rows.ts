import { inspect, LeaseTarget, onlyGiven, sumUsage } from "../leases/internal.ts";
import type {
  AcpxProcessLease,
  Activity,
  Interruption,
  Observer,
  StateDir,
  TreeStatus,
  TreeUsage,
} from "../leases/internal.ts";
import { createPacer } from "../platform/pace.ts";
import type { Platform } from "../platform/types.ts";
import { normalizeSessionOwner } from "../visibility/index.ts";
import { interruptionOf } from "./losses.ts";
import { notesIn, type AcpSessionOwner, type OwnerRecord, type OwnerStore } from "./owner-store.ts";

/**
 * A session, with whatever is known of its owner. It fits the visibility model's `row`. While it has
 * processes, it has their usage, terminals included, and says whether it is busy.
 */
export type AcpSessionRow = Partial<AcpSessionOwner & TreeUsage & Activity> &
  RecordFields & {
    key: string;
    backend: "acpx";
    agent?: string;
    label?: string;
    /** ACPX keeps the last 200 messages, and 8,000 characters of each. The agent has the rest. */
    historyTrimmed?: true;
    /** Set from when a turn ends without its agent's answer, until the next turn. */
    interrupted?: Interruption;
    /** The latest lease, in any state. */
    leaseId?: string;
    /** That lease, while it is unfinished. */
    lease?: AcpxProcessLease;
  };

type RecordFields = {
  sessionKey: string;
  recordId: string;
  cwd: string;
  createdAt: number;
  lastUsedAt: number;
  closed: boolean;
  /** Of a record beyond 16 MiB, only the first few messages are counted. */
  messageCount: number;
};

/** What a row needs of ACPX's record. `full` is set once ACPX has to drop a message to add one. */
export type RowRecord = RecordFields & { full?: { firstMessageId?: string }; hasCutText: boolean };

type Records = { all(): Promise<RowRecord[]>; find(recordId: string): RowRecord | undefined };
type Stores = StateDir & { owners: OwnerStore; records: Records };
export type RowSource = { state: Stores; observer: Observer<Platform> };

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
      rows.set(sessionKey, toRow(state, record, ours, treesByKey.get(sessionKey) ?? []));
    }
    await pace();
  }
  return [...rows.values()];
}

/** The rows of the sessions that have one of these trees. No other session is read. */
export function listRowsOf(state: Stores, trees: TreeStatus[]): AcpSessionRow[] {
  return [...Map.groupBy(trees, ({ sessionKey }) => sessionKey)]
    .flatMap(([sessionKey, itsTrees]) => {
      const found = sessionKey === undefined ? undefined : findStored(state, sessionKey);
      return found ? toRow(state, found.record, found.ours, itsTrees) : [];
    })
    .sort((a, b) => a.createdAt - b.createdAt);
}

export async function findRow(
  source: RowSource,
  sessionKey: string,
): Promise<AcpSessionRow | undefined> {
  const found = findStored(source.state, sessionKey);
  return (
    found && toRow(source.state, found.record, found.ours, await findTrees(source, sessionKey))
  );
}

function findStored(
  { owners, records }: Stores,
  sessionKey: string,
): { record: RowRecord; ours?: OwnerRecord } | undefined {
  const ours = owners.find(sessionKey);
  for (const recordId of new Set([ours?.recordId ?? sessionKey, sessionKey])) {
    const record = records.find(recordId);
    if (record?.sessionKey === sessionKey) return { record, ours };
  }
  return undefined;
}

export function isTrimmed(record: RowRecord, ours: OwnerRecord | undefined): boolean {
  const { full, hasCutText } = record;
  const { firstMessageId = "not noted" } = notesIn(ours, record);
  return hasCutText || (full !== undefined && full.firstMessageId !== firstMessageId);
}

async function findTrees(source: RowSource, only?: string): Promise<TreeStatus[]> {
  const leases = await source.state.leases.unfinished();
  const wanted = leases.filter(({ sessionKey }) => only === undefined || sessionKey === only);
  const targets = wanted.map((lease) => new LeaseTarget(source.state, lease));
  return inspect(source, targets, { leases });
}

function toRow(
  state: StateDir,
  record: RowRecord,
  ours: OwnerRecord | undefined,
  trees: TreeStatus[],
): AcpSessionRow {
  const { sessionKey, recordId, cwd, closed, createdAt, lastUsedAt, messageCount } = record;
  const lease = trees.find(({ leaseId }) => leaseId === ours?.leaseId)?.lease;
  const interrupted = interruptionOf(state, notesIn(ours, record).unanswered, trees);
  return {
    key: sessionKey,
    sessionKey,
    backend: "acpx",
    createdAt,
    ...(ours?.owner ?? normalizeSessionOwner({ key: sessionKey })),
    ...(ours?.agent !== undefined && { agent: ours.agent }),
    ...(ours?.label !== undefined && { label: ours.label }),
    recordId,
    cwd,
    closed,
    lastUsedAt,
    messageCount,
    ...(isTrimmed(record, ours) && { historyTrimmed: true }),
    ...(ours?.leaseId !== undefined && { leaseId: ours.leaseId }),
    ...(lease && { lease }),
    ...(interrupted && { interrupted }),
    ...(trees.some(({ processCount }) => processCount) && sumUsage(trees)),
    ...activityOf(trees),
  };
}

function activityOf(trees: TreeStatus[]): Partial<Activity> {
  const working = trees.find(({ busy }) => busy);
  const { busySince, tool, awaitsApprovalSince, lastHeardAt } =
    working ?? trees.find(({ idleSince }) => idleSince) ?? {};
  if (working)
    return { busy: true, ...onlyGiven({ busySince, tool, awaitsApprovalSince, lastHeardAt }) };
  const times = trees.flatMap(({ idleSince }) => idleSince ?? []);
  return times.length > 0
    ? { busy: false, idleSince: Math.max(...times), ...onlyGiven({ lastHeardAt }) }
    : {};
}
