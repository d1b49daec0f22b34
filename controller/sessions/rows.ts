import { createPacer } from "../../platform/pace.ts";
import { normalizeSessionOwner } from "../../visibility/index.ts";
import { readAllRecords, readRecord, type RecordSummary } from "../acpx/records.ts";
import type { State } from "../context.ts";
import type { AcpxProcessLease } from "../state/lease.ts";
import type { AcpSessionOwner, OwnerRecord } from "../state/owner-store.ts";

/** A session, with whatever is known of its owner. It fits the visibility model's `row`. */
export type AcpSessionRow = Partial<AcpSessionOwner> & {
  key: string;
  sessionKey: string;
  backend: "acpx";
  createdAt: number;
  lastUsedAt: number;
  agent?: string;
  recordId: string;
  cwd: string;
  closed: boolean;
  messageCount: number;
  /** The latest lease, in any state. */
  leaseId?: string;
  /** That lease, while it is unfinished. */
  lease?: AcpxProcessLease;
};

/** One pass over each store, however many sessions there are. Oldest first. */
export async function listRows(state: State): Promise<AcpSessionRow[]> {
  const records = (await readAllRecords(state)).sort((a, b) => a.createdAt - b.createdAt);
  const owners = new Map((await state.owners.all()).map((owner) => [owner.sessionKey, owner]));
  const leases = await leasesById(state);

  const pace = createPacer();
  const rows = new Map<string, AcpSessionRow>();
  for (const record of records) {
    const { sessionKey } = record;
    const ours = owners.get(sessionKey);
    // One-shot runs share a key. Its row is the record last used, or else the newest.
    const current = rows.get(sessionKey)?.recordId;
    if (current === undefined || current !== ours?.recordId) {
      rows.set(sessionKey, toRow(record, ours, leases));
    }
    await pace();
  }
  return [...rows.values()];
}

export async function findRow(
  state: State,
  sessionKey: string,
): Promise<AcpSessionRow | undefined> {
  const ours = state.owners.find(sessionKey);
  const record = readRecord(state, ours?.recordId ?? sessionKey);
  if (record?.sessionKey === sessionKey) return toRow(record, ours, await leasesById(state));
  // Nothing points to an old one-shot record.
  return (await listRows(state)).find(({ key }) => key === sessionKey);
}

async function leasesById({ leases }: State): Promise<Map<string, AcpxProcessLease>> {
  return new Map((await leases.unfinished()).map((lease) => [lease.leaseId, lease]));
}

function toRow(
  { sessionKey, recordId, cwd, closed, createdAt, lastUsedAt, messageCount }: RecordSummary,
  ours: OwnerRecord | undefined,
  leases: Map<string, AcpxProcessLease>,
): AcpSessionRow {
  const lease = leases.get(ours?.leaseId ?? "");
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
    ...(ours?.leaseId !== undefined && { leaseId: ours.leaseId }),
    ...(lease && { lease }),
  };
}
