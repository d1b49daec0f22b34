import { errorMessage } from "../../platform/errors.ts";
import type { ProcessIdentity } from "../../platform/types.ts";
import type { Context } from "../context.ts";
import { subjectOf, type Subject } from "../events.ts";
import { earliestBirth, HOSTED, type Evidence, type Verdict } from "../proof/evidence.ts";
import { hostIsAlive, verifyLease } from "../proof/verify.ts";
import { advance, isFinished, type AcpxProcessLease, type Finding } from "../state/lease.ts";
import type { Claim } from "./pursuit.ts";

/** A lease as something to clean up. */
export class LeaseClaim implements Claim {
  lease: AcpxProcessLease;
  readonly #context: Context;

  constructor(context: Context, lease: AcpxProcessLease) {
    this.#context = context;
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

  /** A full disk must not keep a tree alive, so a failed write is only reported. */
  async record(finding: Finding, reason: string): Promise<void> {
    const { leases, emit } = this.#context;
    const lease = advance(this.lease, finding);
    if (lease.state === this.lease.state) return;
    try {
      await leases.save(lease);
      this.lease = lease;
      if (isFinished(lease)) emit({ ...this.subject, type: "finished", lease, reason });
    } catch (error) {
      const reason = `the lease could not be marked ${lease.state}: ${errorMessage(error)}`;
      emit({ ...this.subject, type: "problem", reason });
    }
  }
}

/** A lease that another controller opened, which is ours to clean up only once its host is dead. */
export class OrphanClaim extends LeaseClaim {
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
