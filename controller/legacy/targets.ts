import { existsSync } from "node:fs";
import type { Target } from "../../leases/cleanup/cleanup.ts";
import { leaseIdOf, unknown } from "../../leases/proof/evidence.ts";
import type { Observer } from "../../leases/proof/observer.ts";
import { hasEnvironmentOf, traceTree } from "../../leases/proof/trace.ts";
import type { LeaseStore } from "../../leases/store/lease-store.ts";
import { canonical } from "../../leases/store/state-dir.ts";
import type { ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import type { RecordSummary } from "../acpx/records.ts";
import type { OldLease, OldState } from "./old-state.ts";
import {
  whyRecordIsUnverified,
  whyRootIsUnverified,
  oldLeaseIdOf,
  runsOldWrapper,
} from "./proof.ts";

export type Sources = {
  leases: OldLease[];
  records: RecordSummary[];
  /** One session is being closed. Otherwise, also scan for old wrappers that nothing names. */
  isClosing: boolean;
};

/** A live process that an old lease, a record or the scan points to. */
type Candidate = {
  process: LiveProcess;
  /** False for a process that only inherited a lease's environment, and so may have to be spared. */
  isRoot: boolean;
  lease?: OldLease;
  sessionKey?: string;
  doubt?: string;
};

/** One target for each live process that the sources point to. */
export async function findTargets(
  { system, gatewayInstanceId }: Observer,
  { store, keep }: { store: LeaseStore; keep: string[] },
  old: OldState,
  { leases, records, isClosing }: Sources,
): Promise<Target[]> {
  const { wrapperRoot } = old;
  const scan = !isClosing && existsSync(wrapperRoot);
  if (!scan && leases.length + records.length === 0) return [];

  // A lease can be opened or finished while the processes are listed.
  const leasesBefore = await store.unfinished();
  const table = await system.list({ detailsSince: "0" });
  const ourIds = [gatewayInstanceId, old.instanceId ?? gatewayInstanceId];
  const wrappers = table.all.filter((entry) => runsOldWrapper(entry, wrapperRoot));
  const isOurs = (lease: OldLease): boolean =>
    ourIds.includes(lease.gatewayInstanceId) && canonical(lease.wrapperRoot) === wrapperRoot;

  const candidates: Candidate[] = [
    ...leases.filter(isOurs).flatMap((lease) => followLease(lease, wrappers, table) ?? []),
    ...records.flatMap((record) => {
      const root = table.at(record.pid ?? 0);
      if (!root) return [];
      const facts = { wrapperRoot, bornAt: system.timeOf(root.birth) };
      const doubt = whyRecordIsUnverified(record, root, facts);
      return { process: root, isRoot: true, sessionKey: record.sessionKey, doubt };
    }),
    ...(scan ? wrappers.map((wrapper) => ({ process: wrapper, isRoot: true })) : []),
  ];
  for (const candidate of candidates)
    candidate.doubt ??= whyRootIsUnverified(candidate.process, table, { ourIds, isClosing });

  // A wrapper of ours may have started an old one, to resume its conversation.
  const leased = new Set(
    [...leasesBefore, ...(await store.unfinished())].map(({ leaseId }) => leaseId),
  );
  return [...Map.groupBy(candidates, (candidate) => candidate.process).values()]
    .flatMap((rivals) => rivals.find(({ doubt }) => !doubt) ?? rivals.slice(0, 1))
    .filter((candidate) => !leased.has(oldLeaseIdOf(candidate.process) ?? ""))
    .map((candidate) => toTarget(candidate, gatewayInstanceId, keep));
}

function followLease(
  lease: OldLease,
  wrappers: LiveProcess[],
  table: ProcessTable,
): Candidate | undefined {
  const source = { lease, sessionKey: lease.sessionKey };
  const root = wrappers.find((wrapper) => oldLeaseIdOf(wrapper) === lease.leaseId);
  if (root) return { ...source, process: root, isRoot: true };

  const heirs = table.childrenFirst(
    table.having(leaseIdOf, lease.leaseId).filter((entry) => hasEnvironmentOf(entry, lease)),
  );
  const eldest = heirs.at(-1);
  const isOtherHost = ({ pid }: LiveProcess): boolean =>
    pid !== table.selfPid && wrappers.some(({ parentPid }) => parentPid === pid);
  const doubt = heirs.some(isOtherHost)
    ? "a Gateway that is running may have come from it"
    : undefined;
  return eldest && { ...source, process: eldest, isRoot: false, doubt };
}

/** From here on a root is held by its birth, like a leased one. */
function toTarget(
  { process, isRoot, lease, sessionKey, doubt }: Candidate,
  ourId: string,
  keep: string[],
): Target {
  const query = {
    gatewayInstanceId: lease?.gatewayInstanceId ?? ourId,
    leaseId: lease?.leaseId,
    bornSince: isRoot ? process.birth : "0",
    keep,
  };
  return {
    subject: { leaseId: lease?.leaseId, sessionKey },
    bornSince: query.bornSince,
    verify(evidence, proven) {
      if (doubt) return unknown(doubt);
      const root = isRoot ? evidence.table.find(process) : undefined;
      return traceTree({ ...query, proven, root }, evidence);
    },
  };
}
