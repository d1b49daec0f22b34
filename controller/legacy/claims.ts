import { existsSync } from "node:fs";
import type { ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import type { RecordSummary } from "../acpx/records.ts";
import type { Claim } from "../cleanup/pursuit.ts";
import { canonical, type Context } from "../context.ts";
import { unknown } from "../proof/evidence.ts";
import { hasEnvironmentOf, traceTree } from "../proof/trace.ts";
import type { OldLease, OldState } from "./old-state.ts";
import { doubtAboutRecord, doubtAboutRoot, oldLeaseIdOf, runsOldWrapper } from "./proof.ts";

export type Sources = {
  leases: OldLease[];
  records: RecordSummary[];
  /** One session is being closed. Otherwise, also scan for old wrappers that nothing names. */
  isClosing: boolean;
};

/** A live process that an old lease, a record or the scan points to. */
type Lead = {
  process: LiveProcess;
  /** False for a process that only inherited a lease's environment, and so may have to be spared. */
  isRoot: boolean;
  lease?: OldLease;
  sessionKey?: string;
  doubt?: string;
};

/** One claim for each live process that the sources point to. */
export async function findClaims(
  context: Context,
  old: OldState,
  { leases, records, isClosing }: Sources,
): Promise<Claim[]> {
  const { system, gatewayInstanceId } = context;
  const { wrapperRoot } = old;
  const scan = !isClosing && existsSync(wrapperRoot);
  if (!scan && leases.length + records.length === 0) return [];

  const table = await system.list({ detailsSince: "0" });
  const ourIds = [gatewayInstanceId, old.instanceId ?? gatewayInstanceId];
  const wrappers = table.all.filter((entry) => runsOldWrapper(entry, wrapperRoot));
  const isOurs = (lease: OldLease): boolean =>
    ourIds.includes(lease.gatewayInstanceId) && canonical(lease.wrapperRoot) === wrapperRoot;

  const leads: Lead[] = [
    ...leases.filter(isOurs).flatMap((lease) => followLease(lease, wrappers, table) ?? []),
    ...records.flatMap((record) => {
      const root = table.at(record.pid ?? 0);
      if (!root) return [];
      const facts = { wrapperRoot, bornAt: system.timeOf(root.birth) };
      const doubt = doubtAboutRecord(record, root, facts);
      return { process: root, isRoot: true, sessionKey: record.sessionKey, doubt };
    }),
    ...(scan ? wrappers.map((wrapper) => ({ process: wrapper, isRoot: true })) : []),
  ];
  for (const lead of leads)
    lead.doubt ??= doubtAboutRoot(lead.process, table, { ourIds, isClosing });

  // A wrapper of ours may have started an old one, to resume its conversation.
  const leased = new Set((await context.leases.unfinished()).map(({ leaseId }) => leaseId));
  return [...Map.groupBy(leads, (lead) => lead.process).values()]
    .flatMap((rivals) => rivals.find(({ doubt }) => !doubt) ?? rivals.slice(0, 1))
    .filter((lead) => !leased.has(oldLeaseIdOf(lead.process) ?? ""))
    .map((lead) => toClaim(context, lead));
}

function followLease(
  lease: OldLease,
  wrappers: LiveProcess[],
  table: ProcessTable,
): Lead | undefined {
  const source = { lease, sessionKey: lease.sessionKey };
  const root = wrappers.find((wrapper) => oldLeaseIdOf(wrapper) === lease.leaseId);
  if (root) return { ...source, process: root, isRoot: true };

  const heirs = table.childrenFirst(table.all.filter((entry) => hasEnvironmentOf(entry, lease)));
  const eldest = heirs.at(-1);
  const isOtherHost = ({ pid }: LiveProcess): boolean =>
    pid !== table.selfPid && wrappers.some(({ parentPid }) => parentPid === pid);
  const doubt = heirs.some(isOtherHost) ? "a live host has inherited its environment" : undefined;
  return eldest && { ...source, process: eldest, isRoot: false, doubt };
}

/** From here on a root is held by its birth, like a leased one. */
function toClaim(context: Context, { process, isRoot, lease, sessionKey, doubt }: Lead): Claim {
  const trail = {
    gatewayInstanceId: (lease ?? context).gatewayInstanceId,
    leaseId: lease?.leaseId,
    bornSince: isRoot ? process.birth : "0",
    keep: context.settings.keep,
  };
  return {
    subject: { leaseId: lease?.leaseId, sessionKey },
    bornSince: trail.bornSince,
    verify(evidence, proven) {
      if (doubt) return unknown(doubt);
      const root = isRoot ? evidence.table.find(process) : undefined;
      return traceTree({ ...trail, proven, root }, evidence);
    },
  };
}
