/** From what an operator types to the sessions and leases that it means. Every command goes through here. */
import type { SessionState } from "../controller/stored.ts";
import { isFinished, type AcpxProcessLease } from "../leases/internal.ts";

/** How much of a lease's id is shown. */
export const SHORT_ID_CHARS = 8;
/** A shorter name starts many an id by chance, so it counts as one only if it is nothing else. */
const FEWEST_ID_CHARS = 4;
const MOST_CANDIDATES = 20;

/** `leaseId` is empty for a session that has no lease. */
type Candidate = { leaseId: string; sessionKey: string; note?: string };

/** A name meant no session, lease or process, or more than one. */
export class LookupError extends Error {
  override readonly name = "LookupError";
  readonly candidates: { leaseId: string; sessionKey: string }[];

  constructor(problem: string, candidates: Candidate[] = []) {
    const lines = candidates.slice(0, MOST_CANDIDATES).map(describeCandidate);
    if (candidates.length > lines.length)
      lines.push(`  and ${candidates.length - lines.length} more`);
    super([problem, ...lines].join("\n"));
    this.candidates = candidates.map(({ leaseId, sessionKey }) => ({ leaseId, sessionKey }));
  }
}

/** Whole sessions by their keys, and single leases by their ids. */
export type Match = { keys: string[]; leaseIds: string[] };

type Known = { key: string; label?: string; isOpen: boolean };

export function isIn(
  { keys, leaseIds }: Match,
  { sessionKey = "", leaseId = "" }: { sessionKey?: string; leaseId?: string },
): boolean {
  return keys.includes(sessionKey) || leaseIds.includes(leaseId);
}

/** The names in some state directories. */
export class Names {
  #known: Promise<Known[]> | undefined;
  readonly #states: SessionState[];
  readonly #leases: AcpxProcessLease[];

  constructor(states: SessionState[], leases: AcpxProcessLease[]) {
    this.#states = states;
    this.#leases = leases;
  }

  /** A whole key, or else a whole label, or else a part of either in any letter case. The start of a lease's id too. */
  async find(name: string): Promise<Match> {
    const folded = name.trim().toLowerCase();
    if (folded === "") return { keys: [], leaseIds: [] };
    const ids = this.#leases.map(({ leaseId }) => leaseId).filter((id) => id.startsWith(folded));
    const idsFrom = (chars: number): string[] => (folded.length >= chars ? ids : []);
    if (this.#isKey(name)) return { keys: [name], leaseIds: idsFrom(SHORT_ID_CHARS) };

    const known = await this.#listKnown();
    const keysWith = (test: (text: string) => boolean): string[] =>
      known.filter(({ key, label = "" }) => test(key) || test(label)).map(({ key }) => key);
    const whole = [
      keysWith((text) => text === name),
      keysWith((text) => text.toLowerCase() === folded),
    ];
    const keys = whole.find((found) => found.length > 0);
    if (keys) return { keys, leaseIds: idsFrom(SHORT_ID_CHARS) };
    const parts = keysWith((text) => hasPart(text.toLowerCase(), folded));
    return { keys: parts, leaseIds: idsFrom(parts.length > 0 ? FEWEST_ID_CHARS : 1) };
  }

  /** Throws if the name means nothing. */
  async findSome(name: string): Promise<Match> {
    const match = await this.find(name);
    if (match.keys.length + match.leaseIds.length > 0) return match;
    const running = this.#leases.filter((lease) => !isFinished(lease)).reverse();
    throw new LookupError(
      `No session has the key ${JSON.stringify(name)}, or that as its label or a part of either, and no lease's id starts with it. ` +
        (running.length > 0 ? "These are running:" : "Nothing is running."),
      running.map(toCandidate),
    );
  }

  /** Throws unless the name means one session or one lease. What has ended for good gives way to what has not. */
  async findOne(name: string): Promise<Match> {
    const match = await this.findSome(name);
    const known = match.keys.length > 1 ? await this.#listKnown() : [];
    const open = match.keys.filter((key) => known.some((each) => each.key === key && each.isOpen));
    const keys = open.length > 0 ? open : match.keys;
    const leases = this.#leases.filter(
      ({ leaseId, sessionKey }) => match.leaseIds.includes(leaseId) && !keys.includes(sessionKey),
    );
    if (keys.length + leases.length === 1) {
      return { keys, leaseIds: leases.map(({ leaseId }) => leaseId) };
    }
    const sessions = keys.map((sessionKey) => {
      const lease = this.#leases.findLast((each) => each.sessionKey === sessionKey);
      const label = known.find(({ key }) => key === sessionKey)?.label;
      return { leaseId: lease?.leaseId ?? "", sessionKey, note: label && JSON.stringify(label) };
    });
    const problem = `${JSON.stringify(name)} is ambiguous. Give one of these keys or ids:`;
    throw new LookupError(problem, [...sessions, ...leases.reverse().map(toCandidate)]);
  }

  /** No other session is read, so a whole key is quick among any number of them. */
  #isKey(key: string): boolean {
    const hasSession = ({ owners, records }: SessionState): boolean =>
      !!owners.find(key) || records.find(key)?.sessionKey === key;
    return (
      this.#leases.some(({ sessionKey }) => sessionKey === key) || this.#states.some(hasSession)
    );
  }

  #listKnown(): Promise<Known[]> {
    return (this.#known ??= listKnown(this.#states, this.#leases));
  }
}

async function listKnown(states: SessionState[], leases: AcpxProcessLease[]): Promise<Known[]> {
  const known = new Map<string, Known>();
  function add(key: string, isOpen: boolean, label?: string): void {
    const before = known.get(key);
    known.set(key, { key, isOpen: isOpen || !!before?.isOpen, label: label ?? before?.label });
  }
  for (const lease of leases) add(lease.sessionKey, !isFinished(lease));
  for (const { records, owners } of states) {
    for (const { sessionKey, closed } of await records.all()) add(sessionKey, !closed);
    for (const { sessionKey, label } of await owners.all()) add(sessionKey, false, label);
  }
  return [...known.values()];
}

/** A number is no part of a longer one: "job-1" must never stop "job-10". */
function hasPart(text: string, part: string): boolean {
  const endsInNumber = /(^|[^a-z\d])\d+$/.test(part);
  const [, ...rests] = text.split(part);
  return rests.some((rest) => !endsInNumber || !/^\d+([^a-z\d]|$)/.test(rest));
}

function toCandidate(lease: AcpxProcessLease): Candidate {
  const { leaseId, sessionKey, role } = lease;
  return {
    leaseId,
    sessionKey,
    note: [role, isFinished(lease) && "ended"].filter(Boolean).join(", "),
  };
}

function describeCandidate({ leaseId, sessionKey, note }: Candidate): string {
  return `  ${leaseId || "(no lease)"}  ${JSON.stringify(sessionKey)}${note ? `  (${note})` : ""}`;
}
