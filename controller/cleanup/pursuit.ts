import { errorMessage } from "../../platform/errors.ts";
import { sendSignal } from "../../platform/signal.ts";
import type { LiveProcess, ProcessIdentity } from "../../platform/types.ts";
import type { Context } from "../context.ts";
import {
  summarize,
  summarizeSpared,
  type ProcessSummary,
  type SparedProcess,
  type Subject,
} from "../events.ts";
import { HOSTED, unknown, type Evidence, type Verdict } from "../proof/evidence.ts";
import type { Finding } from "../state/lease.ts";

/** A tree that may need stopping, and how to tell. */
export type Claim = {
  subject: Subject;
  bornSince: string;
  verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict;
  /** Stores what was found. Never rejects. */
  record?(finding: Finding, reason: string): Promise<void>;
};

export type TreeReport = Subject & {
  /** `gone`: nothing to stop. `hosted`: a live host's. `left`: unverified. Neither is signalled. */
  outcome: "stopped" | "gone" | "hosted" | "left" | "incomplete";
  reason: string;
  stopped: ProcessSummary[];
  spared: SparedProcess[];
  /** Verified processes that outlasted SIGKILL. */
  survivors: ProcessSummary[];
};

/** One claim's clean-up, from the first look to the last. */
export class Pursuit {
  readonly claim: Claim;
  verdict: Verdict = unknown("it has not been looked at");
  #evidence: Evidence | Error | undefined;
  #proof: string | undefined;
  readonly #proven = new Map<string, LiveProcess>();
  readonly #reported = new Set<string>();
  readonly #context: Context;

  constructor(context: Context, claim: Claim) {
    this.#context = context;
    this.claim = claim;
  }

  /** Whether there is something to stop, or another look may settle a doubt. */
  get isPending(): boolean {
    const evidence = this.#evidence;
    if (this.verdict === HOSTED) return false;
    if (this.verdict.answer !== "unknown") return this.verdict.answer === "ours";
    return evidence instanceof Error ? this.#proof !== undefined : !evidence?.table.settled;
  }

  judge(evidence: Evidence | Error): void {
    this.#evidence = evidence;
    this.verdict =
      evidence instanceof Error
        ? unknown(evidence.message)
        : this.claim.verify(evidence, [...this.#proven.values()]);
    if (this.verdict.answer === "ours") this.#proof ??= this.verdict.reason;
    for (const member of this.verdict.members) this.#proven.set(keyOf(member), member);
  }

  /** The tree was asked to stop before the first look, so finding it gone is a success. */
  noteStopped(reason: string): void {
    this.#proof ??= reason;
  }

  /** Signals the members of the last verdict, children first, or those of them that are chosen. */
  async signal(
    signal: NodeJS.Signals,
    reason: string,
    chosen: (member: LiveProcess) => boolean = () => true,
  ): Promise<void> {
    if (!this.#evidence || this.#evidence instanceof Error) return;
    const { table } = this.#evidence;
    const { system, emit } = this.#context;
    for (const member of this.verdict.members.filter(chosen)) {
      const target = { process: member, seenIn: table };
      const outcome = await sendSignal(system, target, signal).catch(errorMessage);
      const decision = `${keyOf(member)} ${signal}`;
      if (outcome === "gone" || this.#reported.has(decision)) continue;
      this.#reported.add(decision);
      const about = { ...this.claim.subject, process: summarize(member) };
      if (outcome === "sent") emit({ ...about, type: "signalled", signal, reason });
      else emit({ ...about, type: "refused", reason: `${signal} was not sent: ${outcome}` });
    }
  }

  /** What a clean-up would do, going by the last verdict. */
  forecast(): TreeReport {
    const { answer, reason, members } = this.verdict;
    const outcome = ({ ours: "stopped", gone: "gone", unknown: "left" } as const)[answer];
    return this.#report(this.verdict === HOSTED ? "hosted" : outcome, reason, members, []);
  }

  /** Stores and reports how it ended. */
  async conclude(): Promise<TreeReport> {
    const report = this.#proof === undefined ? this.forecast() : this.#result(this.#proof);
    const { subject } = this.claim;
    const { outcome, reason } = report;
    for (const { reason, ...process } of report.spared) {
      this.#context.emit({ ...subject, type: "spared", process, reason });
    }
    if (outcome === "stopped" || outcome === "gone") await this.claim.record?.(outcome, reason);
    else this.#context.emit({ ...subject, type: "refused", reason });
    return report;
  }

  #result(proof: string): TreeReport {
    const { answer, reason, members } = this.verdict;
    const table = this.#evidence instanceof Error ? undefined : this.#evidence?.table;
    const stopped = [...this.#proven.values()].filter((member) => table && !table.find(member));
    if (answer === "gone") return this.#report("stopped", proof, stopped, []);
    const why =
      answer === "ours" ? "some processes outlasted SIGKILL; stop them as their owner" : reason;
    return this.#report("incomplete", why, stopped, members);
  }

  #report(
    outcome: TreeReport["outcome"],
    reason: string,
    stopped: LiveProcess[],
    survivors: LiveProcess[],
  ): TreeReport {
    return {
      ...this.claim.subject,
      outcome,
      reason,
      stopped: stopped.map(summarize),
      spared: this.verdict.spared.map(summarizeSpared),
      survivors: survivors.map(summarize),
    };
  }
}

function keyOf({ pid, birth }: ProcessIdentity): string {
  return `${pid}@${birth}`;
}
