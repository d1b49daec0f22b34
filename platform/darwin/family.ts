import { now } from "../clock.ts";
import type { DarwinCalls } from "./calls.ts";
import type { Kqueue, OpenKqueue } from "./kqueue.ts";
import { CONSTANTS } from "./layout.ts";
import { oldestFirst, readIds, readPids, type Ids } from "./process.ts";

const { EVFILT_PROC, NOTE_EXIT, NOTE_FORK } = CONSTANTS;
const MAX_PASSES = 20;
/** Too short for the pids to come round again. */
const REMEMBER_PIDS_MS = 1000;

export type FamilyListener = { onGrowth(): void; onLoss(): void };

/**
 * Some processes and their descendants, followed from fork to fork. The kernel says that a member
 * forked but not whom, so each event prompts a look at the new pids and at their parents' ids.
 * A process that is born and collected between two looks breaks the chain.
 */
export class Family {
  /** Unique ids. A dead member's stays until its children have been looked for. */
  readonly ids = new Set<number>();
  /** The unique ids of the members whose exit the kernel has yet to report, by pid. */
  readonly watched = new Map<number, number>();
  #judged = new Set<number>();
  #judgedAt = 0;
  readonly #calls: DarwinCalls;
  readonly #queue: Kqueue;
  readonly #listener: FamilyListener;

  constructor(calls: DarwinCalls, open: OpenKqueue, listener: FamilyListener) {
    this.#calls = calls;
    this.#listener = listener;
    this.#queue = open(() => this.catchUp());
  }

  /** Whether this is a member or a member's child. */
  includes({ uniqueId = NaN, parentUniqueId = NaN }: Partial<Ids>): boolean {
    return this.ids.has(uniqueId) || this.ids.has(parentUniqueId);
  }

  /** Takes in processes that were proven in another way. */
  add(processes: readonly { pid: number; uniqueId?: number }[]): void {
    const { size } = this.ids;
    for (const { pid, uniqueId } of processes) {
      if (uniqueId !== undefined && !this.ids.has(uniqueId)) this.#adopt(pid, uniqueId);
    }
    if (this.ids.size === size) return;
    this.catchUp();
    this.#listener.onGrowth();
  }

  catchUp(): void {
    let [hasGrown, hasLost] = [false, false];
    // A newcomer may have forked before it was watched, so each one costs another pass.
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const ended = this.#takeEnded();
      const foundNewcomers = this.#adoptNewcomers();
      for (const id of ended) this.ids.delete(id);
      hasLost ||= ended.size > 0;
      hasGrown ||= foundNewcomers;
      if (!foundNewcomers) break;
    }
    if (hasGrown) this.#listener.onGrowth();
    if (hasLost) this.#listener.onLoss();
  }

  #takeEnded(): Set<number> {
    for (const { subject, hasEnded } of this.#queue.take()) {
      if (hasEnded) this.watched.delete(subject);
    }
    const running = new Set(this.watched.values());
    return new Set([...this.ids].filter((id) => !running.has(id)));
  }

  #adoptNewcomers(): boolean {
    if (now() - this.#judgedAt > REMEMBER_PIDS_MS) this.#judged.clear();
    this.#judgedAt = now();
    const pids = readPids(this.#calls);
    const fresh = pids.flatMap((pid) => {
      const ids = this.#judged.has(pid) ? undefined : readIds(this.#calls, pid);
      return ids ? { pid, ...ids } : [];
    });
    this.#judged = new Set(pids.filter((pid) => this.#judged.has(pid)));

    const { size } = this.ids;
    for (const { pid, uniqueId, parentUniqueId } of oldestFirst(fresh)) {
      this.#judged.add(pid);
      if (this.ids.has(parentUniqueId) && !this.ids.has(uniqueId)) this.#adopt(pid, uniqueId);
    }
    return this.ids.size > size;
  }

  #adopt(pid: number, uniqueId: number): void {
    this.ids.add(uniqueId);
    if (this.#queue.watch(pid, EVFILT_PROC, NOTE_FORK + NOTE_EXIT)) this.watched.set(pid, uniqueId);
  }
}
