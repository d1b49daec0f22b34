/** From what an operator types to the leases that it means. */
import { isFinished, type AcpxProcessLease } from "../leases/internal.ts";
import type { SessionState } from "../controller/stored.ts";

/** How much of a lease's id is shown. */
export const SHORT_ID_CHARS = 8;
const MOST_CANDIDATES = 20;

/** A name meant no session or lease, or more than one. */
export class LookupError extends Error {
  override readonly name = "LookupError";
  readonly candidates: { leaseId: string; sessionKey: string }[];

  constructor(problem: string, heading: string, leases: AcpxProcessLease[]) {
    const lines = leases.slice(0, MOST_CANDIDATES).map(describeCandidate);
    if (leases.length > lines.length) lines.push(`  and ${leases.length - lines.length} more`);
    super([`${problem} ${heading}`, ...lines].join("\n"));
    this.candidates = leases.map(({ leaseId, sessionKey }) => ({ leaseId, sessionKey }));
  }
}

/**
 * Those of `leases` that a name means: all of a session's for its exact key, which may be none, or
 * else the only one whose id starts with it.
 */
export function lookUp(
  state: Pick<SessionState, "owners" | "records">,
  leases: AcpxProcessLease[],
  name: string,
): AcpxProcessLease[] {
  const quoted = JSON.stringify(name);
  const byKey = leases.filter(({ sessionKey }) => sessionKey === name);
  const byId = leases.filter(({ leaseId }) => name !== "" && leaseId.startsWith(name));
  const isKey = byKey.length > 0 || hasRecord(state, name);

  // A short key, such as "a", starts many an id by chance.
  if (isKey && (byId.length === 0 || name.length < SHORT_ID_CHARS)) return byKey;
  if (!isKey && byId.length === 1) return byId;
  if (byId.length > 0) {
    const matches = [...new Set([...byKey, ...byId])].reverse();
    throw new LookupError(`${quoted} is ambiguous.`, "Give one of these ids:", matches);
  }
  const running = leases.filter((lease) => !isFinished(lease)).reverse();
  const isLike = ({ sessionKey }: AcpxProcessLease): number =>
    Number(sessionKey.toLowerCase().includes(name.trim().toLowerCase()));
  throw new LookupError(
    `No session has the key ${quoted}, and no lease's id starts with it.`,
    running.length > 0 ? "These are running:" : "Nothing is running.",
    running.sort((a, b) => isLike(b) - isLike(a)),
  );
}

function hasRecord({ owners, records }: Parameters<typeof lookUp>[0], key: string): boolean {
  return !!owners.find(key) || records.find(key)?.sessionKey === key;
}

function describeCandidate(lease: AcpxProcessLease): string {
  const notes = [lease.role, isFinished(lease) && "ended"].filter(Boolean).join(", ");
  return `  ${lease.leaseId}  ${JSON.stringify(lease.sessionKey)}${notes && `  (${notes})`}`;
}
