/** For looking at a state directory from outside, with or without a host running on it. */
import { loadPlatform } from "../platform/index.ts";
import type { LiveProcess, Platform } from "../platform/types.ts";
import { LeaseClaim } from "./cleanup/lease-claim.ts";
import { Pursuit, type Claim } from "./cleanup/pursuit.ts";
import { reap, type CleanupReport, type ReapOptions } from "./cleanup/reap.ts";
import { look } from "./cleanup/sweep.ts";
import { openState, type Context } from "./context.ts";
import { summarize, type ProcessSummary, type Subject } from "./events.ts";
import { claimLegacyTrees, inheritInstanceId } from "./legacy/index.ts";
import { readSettings, type LifecycleOptions } from "./options.ts";
import { hostIsAlive } from "./proof/verify.ts";
import { listRows, type AcpSessionRow } from "./sessions/rows.ts";
import { peekInstanceId } from "./state/instance-id.ts";
import type { AcpxProcessLease } from "./state/lease.ts";

export type ProcessStatus = ProcessSummary & {
  startedAt: number;
  residentBytes?: number;
  /** Set if a clean-up would leave it. */
  sparedBecause?: string;
};

export type TreeStatus = Subject & {
  /** Absent for a tree that an older release started. */
  lease?: AcpxProcessLease;
  /** `live` and `orphan` are verified trees, with and without a host. */
  status: "live" | "orphan" | "gone" | "unknown";
  reason: string;
  processes: ProcessStatus[];
};

export type StateSnapshot = { sessions: AcpSessionRow[]; trees: TreeStatus[] };

/** The sessions, and the tree of each unfinished lease. Writes nothing. */
export async function inspectState(options: LifecycleOptions): Promise<StateSnapshot> {
  const context = await openContext(options);
  const sessions = await listRows(context);
  const leased = (await context.leases.unfinished()).map((lease) => new LeaseClaim(context, lease));
  const claims: Claim[] = [...leased, ...(await claimLegacyTrees(context))];
  const pursuits = claims.map((claim) => new Pursuit(context, claim));
  const evidence = await look(context, pursuits);

  const trees: TreeStatus[] = [];
  for (const { claim, verdict } of pursuits) {
    const lease = claim instanceof LeaseClaim ? claim.lease : undefined;
    const hasHost = lease && !(evidence instanceof Error) && hostIsAlive(lease, evidence);
    const processes = await Promise.all([
      ...verdict.members.map((member) => describe(context.system, member)),
      ...verdict.spared.map(({ process, reason }) => describe(context.system, process, reason)),
    ]);
    const { answer, reason } = verdict;
    const judgement: Pick<TreeStatus, "status" | "reason"> =
      answer !== "ours"
        ? { status: answer, reason }
        : {
            status: hasHost ? "live" : "orphan",
            reason: `its host is ${hasHost ? "alive" : "dead"}; ${reason}`,
          };
    trees.push({ ...claim.subject, lease, ...judgement, processes });
  }
  return { sessions, trees };
}

/** A start-up reap without a controller. It writes only the leases that it finishes or expires. */
export async function reapState(options: LifecycleOptions & ReapOptions): Promise<CleanupReport> {
  const context = await openContext(options);
  const [leases, legacy] = [await context.leases.unfinished(), await claimLegacyTrees(context)];
  return { trees: await reap(context, leases, legacy, options) };
}

export async function openContext(
  options: LifecycleOptions,
): Promise<Context & { system: Platform }> {
  const state = openState(readSettings(options));
  const gatewayInstanceId = await peekInstanceId(state, () => inheritInstanceId(state));
  return { ...state, gatewayInstanceId, system: await loadPlatform() };
}

async function describe(
  platform: Platform,
  entry: LiveProcess,
  sparedBecause?: string,
): Promise<ProcessStatus> {
  const startedAt = Math.round(platform.timeOf(entry.birth));
  return {
    ...summarize(entry),
    startedAt,
    residentBytes: await platform.residentBytes(entry.pid),
    sparedBecause,
  };
}
