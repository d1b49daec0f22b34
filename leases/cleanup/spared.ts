/** What a lease has spared stays on it for as long as it lives, so that an operator can see it and stop it. */
import { isDeepStrictEqual } from "node:util";
import type { ProcessIdentity } from "../../platform/types.ts";
import { subjectOf, type Subject } from "../events.ts";
import { earliestBirth, type Evidence, type Verdict } from "../proof/evidence.ts";
import type { Observer } from "../proof/observer.ts";
import { verifyLease } from "../proof/verify.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import type { Notes } from "../store/notes.ts";
import type { StateDir } from "../store/state-dir.ts";
import { Cleanup, type Target } from "./cleanup.ts";
import { look } from "./look.ts";

/** A note has room for this many. Their descendants, and all that have the lease's mark, are found anyway. */
const MOST_NOTED = 500;

/**
 * A lease's processes, including those that the keep rule spares. Only an operator's request may stop
 * it. This process, its ancestors and the hosts of other sessions are still spared.
 */
export class SparedTarget implements Target {
  readonly subject: Subject;
  readonly bornSince: string;
  readonly #lease: AcpxProcessLease;
  readonly #noted: ProcessIdentity[];

  constructor({ notes }: StateDir, lease: AcpxProcessLease) {
    this.subject = subjectOf(lease);
    this.bornSince = earliestBirth(lease);
    this.#lease = lease;
    this.#noted = notes.read(lease.leaseId, "spared")?.processes ?? [];
  }

  verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict {
    const known = [...this.#noted, ...proven];
    return verifyLease(this.#lease, evidence, known, { includesKept: true });
  }
}

export function noteSpared(notes: Notes, leaseId: string, spared: ProcessIdentity[]): void {
  const first = spared.slice(0, MOST_NOTED).map(({ pid, birth }) => ({ pid, birth }));
  // In one order, so that a note is written only when its processes have changed.
  const processes = first.sort((a, b) => a.pid - b.pid);
  const noted = notes.read(leaseId, "spared")?.processes ?? [];
  if (isDeepStrictEqual(processes, noted)) return;
  if (processes.length > 0) notes.write(leaseId, "spared", { processes });
  else notes.remove(leaseId, "spared");
}

/** Brings the notes of these finished leases up to date. A lease keeps its note unless all that it spared has gone. */
export async function refreshSpared(
  { state, observer }: { state: StateDir; observer: Observer },
  leases: AcpxProcessLease[],
): Promise<void> {
  if (leases.length === 0) return;
  const cleanups = leases.map(
    (lease) => new Cleanup(new SparedTarget(state, lease), observer.system, state.emit),
  );
  const evidence = await look(observer, cleanups);
  if (evidence instanceof Error || !evidence.table.settled) return;
  for (const { target, verdict } of cleanups) {
    const { leaseId = "" } = target.subject;
    const alive = [...verdict.members.toReversed(), ...verdict.spared.map((each) => each.process)];
    noteSpared(state.notes, leaseId, alive);
  }
}
