/** What a session has lost: the answer to a turn, or its agent's background jobs. */
import {
  endOf,
  isShell,
  type Interruption,
  type StateDir,
  type TreeStatus,
} from "../leases/internal.ts";
import { pidExists } from "../platform/kill.ts";
import type { Unanswered } from "./owner-store.ts";

const MOST_JOBS = 10;

/** Undefined while the turn may still be running. `trees` are those of its session's unfinished leases. */
export function interruptionOf(
  { leases }: StateDir,
  turn: Unanswered | undefined,
  trees: TreeStatus[] = [],
): Interruption | undefined {
  if (!turn || turn.interrupted) return turn?.interrupted;
  const lease = leases.find(turn.leaseId);
  if (lease?.ending) return { at: endOf(lease), cause: lease.ending.cause };
  const status = trees.find(({ leaseId }) => leaseId === turn.leaseId)?.status ?? "orphan";
  // A live host whose tree has just gone is about to store the real cause.
  const isHostDead =
    status === "orphan" || (status === "gone" && !pidExists(lease?.host?.pid ?? 0));
  return isHostDead ? { at: turn.startedAt, cause: "host-died" } : undefined;
}

/** The names of the background jobs that ended with a lease. */
export function jobsOf({ leases, notes }: StateDir, leaseId: string | undefined): string[] {
  const seen = leaseId === undefined ? undefined : notes.read(leaseId, "jobs");
  if (leaseId === undefined || !seen) return [];
  const stopped = leases.find(leaseId)?.stopped?.filter(({ pid }) => !seen.ownPids.includes(pid));
  return shortlist([...seen.names, ...(stopped ?? []).map(({ name }) => name)]);
}

/** A few distinct names. A shell is named only if it ran nothing else. */
export function shortlist(names: string[]): string[] {
  const programs = names.filter((name) => !isShell(name));
  return [...new Set(programs.length > 0 ? programs : names)].slice(0, MOST_JOBS);
}

/** A process chooses its own name, so each is quoted. */
export function describeJobs(names: string[]): string {
  return names.map((name) => JSON.stringify(name)).join(", ");
}
