import { existsSync } from "node:fs";
import type { LiveProcess } from "../../platform/types.ts";
import type { RecordSummary } from "../acpx/records.ts";
import type { Claim } from "../cleanup/pursuit.ts";
import { canonical, type Context } from "../context.ts";
import type { Subject } from "../events.ts";
import { unknown } from "../proof/evidence.ts";
import { hasEnvironmentOf, traceTree } from "../proof/trace.ts";
import type { OldLease, OldState } from "./old-state.ts";
import { doubtAboutRecord, doubtAboutRoot, leaseIdOf, runsOldWrapper } from "./proof.ts";

export type Sources = {
  leases: OldLease[];
  records: RecordSummary[];
  /** Also look for old wrappers that nothing on disk names. */
  scan: boolean;
};

/** One claim for each live process that an old lease, a record or the scan points to. */
export async function findClaims(
  context: Context,
  old: OldState,
  sources: Sources,
): Promise<Claim[]> {
  const { system, gatewayInstanceId, settings } = context;
  const scan = sources.scan && existsSync(old.wrapperRoot);
  if (!scan && sources.leases.length + sources.records.length === 0) return [];

  const table = await system.list({ detailsSince: "0" });
  const ourIds = [gatewayInstanceId, old.instanceId ?? gatewayInstanceId];
  const wrappers = table.all.filter((entry) => runsOldWrapper(entry, old.wrapperRoot));
  const claims = new Map<LiveProcess, Claim>();
  const doubted = new Map<LiveProcess, Claim>();

  /** From here on the root is held by its birth, like a leased one. */
  function claim(root: LiveProcess, subject: Subject, ownDoubt?: string): void {
    const doubt = ownDoubt ?? doubtAboutRoot(root, table, ourIds);
    const trail = {
      gatewayInstanceId,
      leaseId: subject.leaseId,
      bornSince: root.birth,
      keep: settings.keep,
    };
    const verify: Claim["verify"] = (evidence, proven) =>
      doubt
        ? unknown(doubt)
        : traceTree({ ...trail, proven, root: evidence.table.find(root) }, evidence);
    const found = doubt ? doubted : claims;
    if (!found.has(root)) found.set(root, { subject, bornSince: root.birth, verify });
  }

  for (const lease of sources.leases) {
    if (
      !ourIds.includes(lease.gatewayInstanceId) ||
      canonical(lease.wrapperRoot) !== old.wrapperRoot
    )
      continue;
    const subject = { leaseId: lease.leaseId, sessionKey: lease.sessionKey };
    // With its wrapper gone, the eldest process that has the lease's environment stands in for it.
    const heirs = table.childrenFirst(table.all.filter((entry) => hasEnvironmentOf(entry, lease)));
    const root = wrappers.find((wrapper) => leaseIdOf(wrapper) === lease.leaseId) ?? heirs.at(-1);
    if (root) claim(root, subject);
  }
  for (const record of sources.records) {
    const root = table.at(record.pid ?? 0);
    if (!root) continue;
    const facts = { wrapperRoot: old.wrapperRoot, bornAt: system.timeOf(root.birth) };
    claim(root, { sessionKey: record.sessionKey }, doubtAboutRecord(record, root, facts));
  }
  if (scan) for (const wrapper of wrappers) claim(wrapper, {});

  // A wrapper of ours may have started an old one, to resume its conversation.
  const leased = new Set((await context.leases.unfinished()).map(({ leaseId }) => leaseId));
  return [...new Map([...doubted, ...claims])]
    .filter(([root]) => !leased.has(leaseIdOf(root) ?? ""))
    .map(([, found]) => found);
}
