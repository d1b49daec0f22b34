/** An operator's stop of less than a session: one process with its descendants, or what was spared. */
import { nameOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { isCommandItself } from "../programs.ts";
import type { Intent } from "../store/ending.ts";
import { isFinished, type AcpxProcessLease } from "../store/lease.ts";
import { Cleanup, type Target, type TreeReport } from "./cleanup.ts";
import { look } from "./look.ts";
import { PartTarget } from "./part.ts";
import { clear, type ReapOptions, type Scope } from "./reap.ts";
import { refreshSpared, SparedTarget } from "./spared.ts";
import { LeaseTarget } from "./targets.ts";

/** A process that is proven to have come from a lease. */
export type LeasedProcess = {
  process: LiveProcess;
  seenIn: ProcessTable;
  lease: AcpxProcessLease;
  /** A `tree` is the wrapper or the agent itself, which stands for its whole lease. */
  kind: "tree" | "member" | "spared";
};

/** The processes of the unfinished leases, and what the finished ones have spared. Rejects if none can be listed. */
export async function findLeasedProcesses(
  { state, observer }: Scope,
  all: AcpxProcessLease[],
): Promise<LeasedProcess[]> {
  const cleanups = new Map<Cleanup, AcpxProcessLease>();
  for (const lease of all.filter((each) => !isFinished(each) || each.spared)) {
    const target = new (isFinished(lease) ? SparedTarget : LeaseTarget)(state, lease);
    cleanups.set(new Cleanup(target, observer.system, state.emit), lease);
  }
  if (cleanups.size === 0) return [];
  const evidence = await look(observer, [...cleanups.keys()]);
  if (evidence instanceof Error) throw evidence;

  const seenIn = evidence.table;
  return [...cleanups].flatMap(([{ verdict, root }, lease]) => {
    // Only as the wrapper's child is the agent known by its pid.
    const agent = root && !lease.role ? seenIn.childrenOf(root) : [];
    const agentPid = agent.find(({ pid }) => pid === lease.adapterPid)?.pid;
    const kindOf = (process: LiveProcess): LeasedProcess["kind"] => {
      if (isFinished(lease) || !verdict.members.includes(process)) return "spared";
      return process === root || isCommandItself(process, agentPid, seenIn) ? "tree" : "member";
    };
    const processes = [...verdict.members, ...verdict.spared.map(({ process }) => process)];
    return processes.map((process) => ({ process, seenIn, lease, kind: kindOf(process) }));
  });
}

/** Each process is proven anew before its signal. `noteOn` gives the lease whose agent is to hear of it. */
export async function stopProcesses(
  scope: Scope,
  named: LeasedProcess[],
  intent: Intent,
  options: ReapOptions & { noteOn?: (lease: AcpxProcessLease) => AcpxProcessLease } = {},
): Promise<TreeReport[]> {
  const { state } = scope;
  const { dryRun, noteOn = (lease: AcpxProcessLease): AcpxProcessLease => lease } = options;
  const tops = withoutDescendants(named);
  const targets = tops.map(({ process, lease, kind }): Target => {
    const whole = new (kind === "spared" ? SparedTarget : LeaseTarget)(state, lease);
    return new PartTarget(whole, [process]);
  });
  const reports = await clear(scope, targets, { dryRun });
  for (const [index, { process, lease }] of dryRun ? [] : tops.entries()) {
    if (reports[index]?.outcome !== "stopped") continue;
    const stop = {
      ...intent,
      at: Date.now(),
      process: { pid: process.pid, name: nameOf(process) },
    };
    state.notes.addStoppedCommand(noteOn(lease).leaseId, stop);
  }
  return reports.map((report) => ({ ...report, part: "process" }));
}

/** A running session's daemons have not been spared yet, and are left. */
export async function stopSpared(
  scope: Scope,
  named: AcpxProcessLease[],
  { dryRun }: ReapOptions = {},
): Promise<TreeReport[]> {
  const leases = named.filter((lease) => isFinished(lease) && lease.spared);
  const targets = leases.map((lease) => new SparedTarget(scope.state, lease));
  const reports = await clear(scope, targets, { dryRun });
  if (!dryRun) await refreshSpared(scope, leases);
  return reports
    .filter(({ outcome, spared }) => outcome !== "gone" || spared.length > 0)
    .map((report) => ({ ...report, part: "spared" }));
}

/** A descendant goes with its ancestor, and must get one signal only. A daemon goes only if it is named. */
function withoutDescendants(named: LeasedProcess[]): LeasedProcess[] {
  return [...new Set(named)].filter(({ process, seenIn, kind }) => {
    const [, ...ancestors] = seenIn.lineage(process.pid);
    return !named.some((other) => other.kind === kind && ancestors.includes(other.process));
  });
}
