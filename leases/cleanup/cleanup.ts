import { signalTree } from "../../platform/signal-tree.ts";
import type { Cost, LiveProcess, ProcessIdentity, ProcessSystem } from "../../platform/types.ts";
import {
  summarize,
  summarizeSpared,
  type Emit,
  type Outcome,
  type ProcessSummary,
  type SparedProcess,
  type Subject,
} from "../events.ts";
import { asSeenHere, HOSTED, unknown, type Evidence, type Verdict } from "../proof/evidence.ts";
import type { Ending } from "../store/ending.ts";
import type { AcpxProcessLease } from "../store/lease.ts";

/** A tree that may need stopping, and how to tell. None of its methods fails. */
export type Target = {
  subject: Subject;
  lease?: AcpxProcessLease;
  bornSince: string;
  verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict;
  /** Stores that it is being stopped. */
  markClosing?(): Promise<void>;
  /** The pids that its wrapper has signalled already. */
  signalledByWrapper?(): number[];
  /** False if whoever is stopping it will not wait for it to end by itself. */
  isWorthWaitingFor?(): boolean;
  /** Stores the outcome, and adds to the report what only a lease knows. */
  finish?(report: TreeReport, findings: Findings): Promise<TreeReport>;
};

/** What a clean-up has learnt that its report has no room for. */
export type Findings = { spared: ProcessIdentity[]; cost?: Cost };

/** A wrapper that is this process's child, and so can be watched and signalled with no listing. */
export type OwnWrapper = {
  isRunning(): boolean;
  exited: Promise<unknown>;
  terminate(): Promise<void>;
};

export type TreeReport = Subject & {
  outcome: Outcome;
  reason: string;
  stopped: ProcessSummary[];
  spared: SparedProcess[];
  /** Verified processes that outlasted SIGKILL. */
  survivors: ProcessSummary[];
  ending?: Ending;
  /** Set if the report is about less than the whole tree: one process with its descendants, or what was spared. */
  part?: "process" | "spared";
  /** What could not be read or stored meanwhile. */
  problem?: string;
};

export type CleanupReport = {
  trees: TreeReport[];
  /** What could not be read or stored meanwhile. The trees were stopped regardless. */
  problem?: string;
};

/** One target's clean-up, from the first look to the last. */
export class Cleanup {
  readonly target: Target;
  readonly ownWrapper: OwnWrapper | undefined;
  verdict: Verdict = unknown("it has not been looked at");
  evidence: Evidence | Error | undefined;
  /** What the tree had used when its clean-up began. */
  cost: Cost | undefined;
  #proof: string | undefined;
  readonly #proven = new Map<string, LiveProcess>();
  readonly #attempted = new Set<string>();
  readonly #system: ProcessSystem;
  readonly #emit: Emit;

  constructor(target: Target, system: ProcessSystem, emit: Emit, ownWrapper?: OwnWrapper) {
    this.target = target;
    this.ownWrapper = ownWrapper;
    this.#system = system;
    this.#emit = emit;
  }

  /** Whether there is something to stop, or another look may settle a doubt. */
  get isPending(): boolean {
    const { evidence } = this;
    if (this.verdict === HOSTED) return false;
    if (this.verdict.answer !== "unknown") return this.verdict.answer === "ours";
    return evidence instanceof Error ? this.#proof !== undefined : !evidence?.table.settled;
  }

  /** The lease's wrapper, if the last verdict has it. */
  get root(): LiveProcess | undefined {
    const [{ lease }, { evidence }] = [this.target, this];
    if (!lease || !evidence || evidence instanceof Error) return undefined;
    const { rootPid, rootBirth } = asSeenHere(lease, evidence);
    return this.verdict.members.find(({ pid, birth }) => pid === rootPid && birth === rootBirth);
  }

  get hasWrapper(): boolean {
    return this.ownWrapper?.isRunning() ?? this.root !== undefined;
  }

  /** An ACP terminal or a probe has no input to end, and a tree that has had SIGTERM is past that. */
  get mayEndByItself(): boolean {
    const { target } = this;
    if (!target.lease || target.lease.role) return false;
    if (this.ownWrapper?.isRunning()) return true;
    return !target.signalledByWrapper?.().length && (target.isWorthWaitingFor?.() ?? true);
  }

  /** The pids that it has signalled, or tried to. */
  get signalled(): number[] {
    return [...this.#attempted].map((attempt) => Number.parseInt(attempt));
  }

  judge(evidence: Evidence | Error): void {
    this.evidence = evidence;
    this.verdict = evidence instanceof Error ? unknown(evidence.message) : this.#verify(evidence);
    if (this.verdict.answer === "ours") this.#proof ??= this.verdict.reason;
    for (const member of this.verdict.members) {
      // The report names a process as it was before it began to die and its details went blank.
      const key = keyOf(member);
      if (!member.exiting || !this.#proven.has(key)) this.#proven.set(key, member);
    }
  }

  async askWrapper(): Promise<void> {
    if (this.ownWrapper) await this.ownWrapper.terminate();
    else if (this.root) await this.#signal([this.root], "SIGTERM", this.verdict.reason);
  }

  /** Parents go first: a shell that saw its child end would go on to its next command. */
  askMembers(): Promise<void> {
    const { members, reason } = this.verdict;
    const asked = new Set([...this.signalled, ...(this.target.signalledByWrapper?.() ?? [])]);
    const unasked = members.filter(({ pid }) => !asked.has(pid));
    return this.#signal(unasked.toReversed(), "SIGTERM", reason);
  }

  /** Children go first, so that what is left stays below a proven process. */
  killMembers(): Promise<void> {
    return this.#signal(this.verdict.members, "SIGKILL", "it outlasted the grace period");
  }

  /** What a clean-up would do, going by the last verdict. */
  dryRunReport(): TreeReport {
    const { answer, reason, members } = this.verdict;
    const outcome = ({ ours: "stopped", gone: "gone", unknown: "left" } as const)[answer];
    return this.#describe(this.verdict === HOSTED ? "hosted" : outcome, reason, members, []);
  }

  /** What this one has done. */
  report(): TreeReport {
    if (this.#proof === undefined) return this.dryRunReport();
    const { answer, reason, members } = this.verdict;
    const table = this.evidence instanceof Error ? undefined : this.evidence?.table;
    const stopped = [...this.#proven.values()].filter((member) => table && !table.find(member));
    if (answer === "gone") return this.#describe("stopped", this.#proof, stopped, []);
    const why =
      answer === "ours" ? "some processes outlasted SIGKILL; stop them as their owner" : reason;
    return this.#describe("incomplete", why, stopped, members);
  }

  /** Stores and announces how it ended. */
  async finish(report = this.report()): Promise<TreeReport> {
    const { subject, lease } = this.target;
    for (const { reason, ...process } of report.spared) {
      this.#emit({ ...subject, type: "spared", process, reason });
    }
    const { outcome, reason } = report;
    const spared = this.verdict.spared.map(({ process }) => process);
    if (lease?.oomScoreAdj) this.#system.resetOomScore?.(spared, lease.oomScoreAdj);
    if (!isCleared(report)) this.#emit({ ...subject, type: "refused", outcome, reason });
    return (await this.target.finish?.(report, { spared, cost: this.cost })) ?? report;
  }

  /** A daemon may have been known only through a parent that has since been stopped, and is still spared. */
  #verify(evidence: Evidence): Verdict {
    const verdict = this.target.verify(evidence, [...this.#proven.values()]);
    const seen = new Set([...verdict.members, ...verdict.spared.map(({ process }) => process)]);
    const earlier = this.verdict.spared.flatMap(({ process: known, reason }) => {
      const process = evidence.table.find(known);
      return process && !seen.has(process) ? { process, reason } : [];
    });
    return earlier.length > 0 ? { ...verdict, spared: [...verdict.spared, ...earlier] } : verdict;
  }

  /** Each signal to a process is announced once, though SIGKILL is repeated. */
  async #signal(members: LiveProcess[], signal: NodeJS.Signals, reason: string): Promise<void> {
    if (!this.evidence || this.evidence instanceof Error) return;
    const { table } = this.evidence;
    const targets = members.map((process) => ({ process, seenIn: table }));
    for (const [{ process: member }, outcome] of await signalTree(this.#system, targets, signal)) {
      const attempt = `${keyOf(member)} ${signal}`;
      if (outcome === "gone" || this.#attempted.has(attempt)) continue;
      this.#attempted.add(attempt);
      const about = { ...this.target.subject, process: summarize(member) };
      if (outcome === "sent") this.#emit({ ...about, type: "signalled", signal, reason });
      else this.#emit({ ...about, type: "refused", reason: `${signal} was not sent: ${outcome}` });
    }
  }

  #describe(
    outcome: TreeReport["outcome"],
    reason: string,
    stopped: LiveProcess[],
    survivors: LiveProcess[],
  ): TreeReport {
    return {
      ...this.target.subject,
      outcome,
      reason,
      stopped: stopped.map(summarize),
      spared: this.verdict.spared.map(summarizeSpared),
      survivors: survivors.map(summarize),
    };
  }
}

export function isCleared({ outcome }: TreeReport): boolean {
  return outcome === "stopped" || outcome === "gone";
}

/** Puts every problem where a caller will look for one. */
export function combineReports(trees: TreeReport[], problems: string[] = []): CleanupReport {
  const all = new Set([...trees.flatMap(({ problem }) => problem ?? []), ...problems]);
  return { trees, ...(all.size > 0 && { problem: [...all].join("; ") }) };
}

function keyOf({ pid, birth }: ProcessIdentity): string {
  return `${pid}@${birth}`;
}
