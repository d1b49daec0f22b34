import type { DarwinCalls } from "./calls.ts";
import { readIds, readSession } from "./process.ts";

/**
 * The sessions that a family's members lead, or led. A session holds only its leader's descendants,
 * and goes by the leader's pid, which is not reissued while anyone is in it. `setsid` raises no
 * event, so every member counts as a leader.
 */
export class Sessions {
  /** The leaders' unique ids, by pid. */
  readonly #leaders = new Map<number, number>();
  readonly #calls: DarwinCalls;

  constructor(calls: DarwinCalls) {
    this.#calls = calls;
  }

  get ids(): number[] {
    return [...this.#leaders.keys()];
  }

  add(pid: number, uniqueId: number): void {
    this.#leaders.set(pid, uniqueId);
  }

  has(sessionId: number): boolean {
    const leader = this.#leaders.get(sessionId);
    return leader !== undefined && (readIds(this.#calls, sessionId)?.uniqueId ?? leader) === leader;
  }

  /** Once a leader is no member, only a member in its session shows that it is still the same. */
  dropVacated(members: ReadonlySet<number>, runningPids: Iterable<number>): void {
    const leaderless = [...this.#leaders].filter(([, leader]) => !members.has(leader));
    if (leaderless.length === 0) return;
    const occupied = new Set([...runningPids].map((pid) => readSession(this.#calls, pid)));
    for (const [sessionId] of leaderless) {
      if (!occupied.has(sessionId)) this.#leaders.delete(sessionId);
    }
  }
}
