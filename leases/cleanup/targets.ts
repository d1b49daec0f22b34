import { readCgroupUsage } from "../../platform/linux/cgroups/index.ts";
import type { Cost, ProcessIdentity } from "../../platform/types.ts";
import { subjectOf, type ProcessSummary, type Subject } from "../events.ts";
import { removeLeftover } from "../limits/leftover.ts";
import { earliestBirth, HOSTED, type Evidence, type Verdict } from "../proof/evidence.ts";
import { hostIsAlive, verifyLease } from "../proof/verify.ts";
import { describeEnding, highestOf, type Ending } from "../store/ending.ts";
import { describeFailure } from "../store/files.ts";
import { advance, type AcpxProcessLease } from "../store/lease.ts";
import type { StateDir } from "../store/state-dir.ts";
import { isCleared, type Findings, type Target, type TreeReport } from "./cleanup.ts";
import { noteSpared } from "./spared.ts";

const MOST_NAMED = 20;

/** A lease as something to clean up, for anyone but its host. */
export class LeaseTarget implements Target {
  lease: AcpxProcessLease;
  protected readonly state: StateDir;
  /** This process runs in the cgroup that the host did. */
  protected readonly isBesideHost: boolean = false;

  constructor(state: StateDir, lease: AcpxProcessLease) {
    this.state = state;
    this.lease = lease;
  }

  get subject(): Subject {
    return subjectOf(this.lease);
  }

  get bornSince(): string {
    return earliestBirth(this.lease);
  }

  verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict {
    return verifyLease(this.lease, evidence, proven);
  }

  async markClosing(): Promise<void> {
    if (this.lease.state === "open") await this.#record(advance(this.lease, "alive"));
  }

  signalledByWrapper(): number[] {
    return this.#notedByWrapper().map(({ pid }) => pid);
  }

  async finish(seen: TreeReport, { spared, cost }: Findings): Promise<TreeReport> {
    const { notes } = this.state;
    const { leaseId } = this.lease;
    const stopped = this.#allStopped(seen);
    const report = seen.outcome === "stopped" ? { ...seen, stopped } : seen;
    if (!isCleared(report)) {
      notes.remove(leaseId, "signalled");
      return report;
    }
    const why: Ending = report.ending ?? notes.read(leaseId, "stop") ?? { cause: "host-died" };
    const ending = { ...why, ...this.#wholeCost(why, cost) };
    await this.removeCgroup();
    noteSpared(notes, leaseId, spared);
    const finished = advance(this.lease, report.outcome === "stopped" ? "stopped" : "gone");
    const problem = await this.#record({
      ...finished,
      ending,
      ...processesIn({ ...report, stopped }, this.lease),
    });
    if (problem !== undefined) return { ...report, ending, problem };

    notes.remove(leaseId, "activity", "signalled", "cost");
    const { lease, subject } = this;
    this.state.emit({
      ...subject,
      type: "finished",
      lease,
      ending,
      reason: describeEnding(ending),
    });
    return { ...report, ending };
  }

  protected removeCgroup(): Promise<void> {
    return removeLeftover(this.lease, this.state.emit, { isBesideHost: this.isBesideHost });
  }

  protected async store(lease: AcpxProcessLease): Promise<void> {
    await this.state.leases.saveUnlessFinished(lease);
  }

  /** The wrapper may have stopped processes that no listing here ever showed. */
  #allStopped({ stopped, spared }: TreeReport): ProcessSummary[] {
    const known = new Set([...stopped, ...spared].map(({ pid }) => pid));
    const unseen = this.#notedByWrapper().filter(({ pid }) => !known.has(pid));
    return [...unseen.reverse(), ...stopped];
  }

  /**
   * A cgroup's peak is what its cap was held to, whereas its processes' sizes also count shared libraries.
   * A terminal is in its agent's cgroup, whose peak is the agent's.
   */
  #wholeCost(...seen: (Cost | undefined)[]): Cost {
    const [{ notes }, { leaseId, cgroup, role }] = [this.state, this.lease];
    const usage = cgroup === undefined || role ? undefined : readCgroupUsage(cgroup);
    const own = highestOf(...seen, notes.read(leaseId, "signalled")?.cost);
    const peakMemoryBytes = usage?.peakMemoryBytes ?? own.peakMemoryBytes;
    return highestOf({ ...own, peakMemoryBytes }, notes.read(leaseId, "cost"));
  }

  #notedByWrapper(): ProcessSummary[] {
    return this.state.notes.read(this.lease.leaseId, "signalled")?.processes ?? [];
  }

  /** A full disk must not keep a tree alive, so a failed write is only reported, and returned. */
  async #record(lease: AcpxProcessLease): Promise<string | undefined> {
    try {
      await this.store(lease);
      this.lease = lease;
      return undefined;
    } catch (error) {
      const reason = `the lease could not be marked ${lease.state}: ${describeFailure(error)}`;
      this.state.emit({ ...this.subject, type: "problem", reason });
      return reason;
    }
  }
}

/** A lease that another controller opened, which is ours to clean up only once its host is dead. */
export class OrphanTarget extends LeaseTarget {
  /** No host is left, and looking again will not help. */
  isUnverifiable = false;

  override verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict {
    if (hostIsAlive(this.lease, evidence)) return HOSTED;
    const verdict = super.verify(evidence, proven);
    this.isUnverifiable =
      verdict.answer === "unknown" && evidence.table.settled && proven.length === 0;
    return verdict;
  }
}

/** A lease that this controller opened, or whose watchdog this is. */
export class OwnTarget extends LeaseTarget {
  protected override readonly isBesideHost = true;

  /** It stays ours if the state directory is deleted, and then gets another instance id. */
  override verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict {
    const { gatewayInstanceId } = this.lease;
    const isSame = gatewayInstanceId === evidence.gatewayInstanceId;
    return super.verify(isSame ? evidence : { ...evidence, gatewayInstanceId }, proven);
  }
}

/** The host knows best how a tree ended, so its word replaces anyone else's. */
export class HostedTarget extends OwnTarget {
  /** An operator's stop skips the wait after the end of input. */
  isWorthWaitingFor(): boolean {
    return !this.state.notes.has(this.lease.leaseId, "stop");
  }

  /** Stores nothing yet. */
  change(changes: Partial<AcpxProcessLease>): void {
    this.lease = { ...this.lease, ...changes };
  }

  async amend(changes: Partial<AcpxProcessLease> = {}): Promise<void> {
    this.change(changes);
    await this.store(this.lease);
  }

  /** Its terminals may still be in it, and the host knows when the last has gone. */
  protected override removeCgroup(): Promise<void> {
    return Promise.resolve();
  }

  protected override store(lease: AcpxProcessLease): Promise<void> {
    return this.state.leases.save(lease);
  }
}

/** What a lease keeps of a report. One of each name was stopped, so that fifty workers hide no server. */
export function processesIn(
  { spared, stopped }: TreeReport,
  { rootPid, adapterPid, role }: AcpxProcessLease,
): Pick<AcpxProcessLease, "spared" | "stopped"> {
  const others = stopped.filter(({ pid }) => pid !== rootPid && (pid !== adapterPid || role));
  const distinct = [...new Map(others.map((each) => [each.name, each])).values()];
  const first = (processes: ProcessSummary[]): { pid: number; name: string }[] =>
    processes.slice(0, MOST_NAMED).map(({ pid, name }) => ({ pid, name }));
  return {
    ...(spared.length > 0 && { spared: first(spared) }),
    ...(distinct.length > 0 && { stopped: first(distinct) }),
  };
}
