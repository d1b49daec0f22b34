import { MOST_EXTRA_PERIODS, type Agent } from "../acpx/index.ts";
import type { LeaseHost } from "../leases/internal.ts";
import { LONGEST_TIMER_MS } from "../platform/clock.ts";

/** How long a tree's CPU use is watched, once its time is up. */
const WATCH_MS = 1000;
const CANNOT_RESUME =
  "its agent cannot load or resume a session, so it is never released for being idle or " +
  "evicted. Close the session to end it.";

/** Knows whether an agent is idle, and releases it in time. Its times are on a clock that never jumps. */
export class IdleWatch {
  #pausedAt: number | undefined;
  /** When CPU use alone put the release off. */
  #extendedAt: number[] = [];
  #wasRefused = false;
  #timer: NodeJS.Timeout | undefined;
  readonly #host: LeaseHost;
  readonly #agent: Agent;

  constructor(host: LeaseHost, agent: Agent) {
    this.#host = host;
    this.#agent = agent;
  }

  get since(): number {
    return Math.max(this.#pausedAt ?? 0, this.#agent.activity.heardAt);
  }

  /** An agent that cannot resume would lose its conversation. The host is told of that once. */
  mayRelease(): boolean {
    const { canResume, connection, trees } = this.#agent;
    if (this.#pausedAt === undefined || !connection.isUp) return false;
    if (!canResume && !this.#wasRefused) {
      this.#wasRefused = true;
      this.#host.state.emit({
        ...trees.own.target.subject,
        type: "refused",
        reason: CANNOT_RESUME,
      });
    }
    return canResume;
  }

  /** Ends an idle agent, and leaves its conversation. */
  release(cause: "idle" | "evicted"): void {
    if (this.mayRelease()) void this.#agent.trees.stop({ cause });
  }

  usesCpu(): Promise<boolean> {
    return this.#agent.usesCpu();
  }

  /** Called whenever the agent may have become busy, idle or gone, or a limit has changed. */
  refresh(hasCall: boolean, periodMs = Infinity): void {
    const { activity, connection, trees } = this.#agent;
    clearTimeout(this.#timer);
    if (!connection.isUp) return;
    const workingForMs = activity.workingForMs(periodMs);
    const isIdle = !hasCall && !workingForMs && !trees.hasRunningTerminal;
    if (isIdle !== (this.#pausedAt !== undefined)) trees.note.noteBusy(!isIdle);
    this.#pausedAt = isIdle ? (this.#pausedAt ?? performance.now()) : undefined;
    this.#extendedAt = this.#extendedAt.filter((time) => time > this.since);

    const leftMs = Math.max(this.since, ...this.#extendedAt) + periodMs - performance.now();
    const delayMs = isIdle ? Math.max(0, leftMs) : workingForMs || Infinity;
    const isDue = isIdle && delayMs <= LONGEST_TIMER_MS;
    const wake = isDue ? () => void this.#releaseUnlessWorking(periodMs) : trees.onChange;
    const isNeeded = delayMs < Infinity;
    this.#timer = isNeeded
      ? setTimeout(wake, Math.min(delayMs, LONGEST_TIMER_MS)).unref()
      : undefined;
  }

  /** A tree that is using the CPU when its time is up gets another period. */
  async #releaseUnlessWorking(periodMs: number): Promise<void> {
    const timer = this.#timer;
    const mayExtend = this.#extendedAt.length < MOST_EXTRA_PERIODS;
    const isWorking = mayExtend && (await this.#agent.usesCpu(Math.min(WATCH_MS, periodMs)));
    if (timer !== this.#timer) return;
    if (isWorking) {
      this.#extendedAt.push(performance.now());
      this.#agent.trees.onChange();
    } else this.release("idle");
  }
}
