import type { LeaseHost } from "../../leases/host.ts";
import { LONGEST_TIMER_MS } from "../../platform/clock.ts";
import type { Launch } from "./launch.ts";

/** The agents that have nothing to do. It ends their trees, and leaves their conversations. */
export class IdleAgents {
  #timer: NodeJS.Timeout | undefined;
  /** Since when, on a clock that never jumps. The least recently used comes first. */
  readonly #idle = new Map<Launch, number>();
  readonly #excused = new WeakSet<Launch>();
  readonly #host: LeaseHost;
  readonly #limits: { idleTimeoutMs?: number };

  constructor(host: LeaseHost, limits: { idleTimeoutMs?: number }) {
    this.#host = host;
    this.#limits = limits;
  }

  set(launch: Launch, busy: boolean): void {
    if (busy !== this.#idle.has(launch)) return;
    if (busy) this.#idle.delete(launch);
    else this.#idle.set(launch, performance.now());
    const activity = { busy, [busy ? "busySince" : "idleSince"]: Date.now() };
    this.#host.state.notes.write(launch.tree.lease.leaseId, "activity", activity);
    this.schedule();
  }

  forget(launch: Launch): void {
    this.#idle.delete(launch);
    this.schedule();
  }

  /** Releases up to so many, the least recently used first. */
  evict(count: number): void {
    for (const launch of this.#idle.keys()) {
      if (count > 0 && this.#release(launch, "evicted")) count--;
    }
  }

  /** One timer, for whichever agent is due first. */
  schedule(): void {
    clearTimeout(this.#timer);
    const { idleTimeoutMs } = this.#limits;
    const next = [...this.#idle].find(([launch]) => this.#isCandidate(launch));
    if (idleTimeoutMs === undefined || !next) return;

    const [launch, since] = next;
    const remainingMs = (): number => since + idleTimeoutMs - performance.now();
    const onTime = (): void => {
      if (remainingMs() <= 0) this.#release(launch, "idle");
      this.schedule();
    };
    this.#timer = setTimeout(
      onTime,
      Math.min(Math.max(0, remainingMs()), LONGEST_TIMER_MS),
    ).unref();
  }

  #isCandidate(launch: Launch): boolean {
    return !launch.tree.isEnding && !this.#excused.has(launch);
  }

  #release(launch: Launch, cause: "idle" | "evicted"): boolean {
    if (!this.#isCandidate(launch)) return false;
    if (!launch.canResume) {
      this.#excused.add(launch);
      const reason =
        "its agent cannot load or resume a session, so it is never released for being idle or " +
        "evicted. Close the session to end it.";
      this.#host.state.emit({ ...launch.tree.target.subject, type: "refused", reason });
      return false;
    }
    void launch.stop({ cause });
    return true;
  }
}
