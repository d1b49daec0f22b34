/** An operator's stop, from outside the host, whether or not that is alive. */
import type { ProcessIdentity } from "../../platform/types.ts";
import { unknown, type Evidence, type Verdict } from "../proof/evidence.ts";
import { hostIsAlive } from "../proof/verify.ts";
import type { Intent } from "../store/ending.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import type { StateDir } from "../store/state-dir.ts";
import { isCleared, type Findings, type TreeReport } from "./cleanup.ts";
import { Poller } from "./poller.ts";
import { clear, type ReapOptions, type Scope } from "./reap.ts";
import { LeaseTarget, processesIn } from "./targets.ts";

/** How long a live host gets to finish the lease, before it is taken to be stuck. */
const HOST_LIMIT_MS = 3000;

export function stopLeases(
  scope: Scope,
  leases: AcpxProcessLease[],
  intent: Intent,
  options?: ReapOptions,
): Promise<TreeReport[]> {
  const targets = leases.map((lease) => new StopTarget(scope.state, lease, intent));
  return clear(scope, targets, { dryRun: options?.dryRun });
}

class StopTarget extends LeaseTarget {
  #hasHost = false;
  readonly #intent: Intent;

  constructor(state: StateDir, lease: AcpxProcessLease, intent: Intent) {
    super(state, lease);
    this.#intent = intent;
  }

  override verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict {
    this.#hasHost = hostIsAlive(this.lease, evidence);
    const isStarting = this.#hasHost && this.lease.rootBirth === undefined;
    if (isStarting) return unknown("its host is still starting it; try again");
    return super.verify(evidence, proven);
  }

  /** The request is there before the first signal, so the host finds it when the tree ends. */
  override async markClosing(): Promise<void> {
    this.state.notes.write(this.lease.leaseId, "stop", this.#intent);
    if (!this.#hasHost) await super.markClosing();
  }

  /** A live host knows the command's exit status, so the lease is left to it. */
  override async finish(report: TreeReport, findings: Findings): Promise<TreeReport> {
    const { leases, notes } = this.state;
    const { leaseId } = this.lease;
    if (!this.#hasHost || !isCleared(report)) return super.finish(report, findings);

    const poller = new Poller();
    const start = poller.now;
    await poller.pollWhile(
      () => !leases.find(leaseId)?.endedAt,
      () => HOST_LIMIT_MS - poller.since(start),
    );
    const finished = leases.find(leaseId);
    if (!finished?.ending) return super.finish({ ...report, ending: this.#intent }, findings);
    // Its host found the tree gone already.
    const names = processesIn(report, finished);
    if (names.stopped) await leases.save({ ...finished, ...names }).catch(() => undefined);
    notes.remove(leaseId, "signalled");
    return { ...report, ending: finished.ending };
  }
}
