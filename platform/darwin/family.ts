import { now } from "../clock.ts";
import type { DarwinCalls } from "./calls.ts";
import type { Kqueue, OpenKqueue } from "./kqueue.ts";
import { CONSTANTS } from "./layout.ts";
import { oldestFirst, readIds, readPids, readSession, type Ids } from "./process.ts";
import { Sessions } from "./sessions.ts";

const { EVFILT_PROC, NOTE_EXEC, NOTE_EXIT, NOTE_FORK } = CONSTANTS;
const MAX_PASSES = 20;
/** Too short for the pids to come round again. */
const REMEMBER_PIDS_MS = 1000;

export type FamilyListener = { onGrowth(): void; onLoss(): void };

/** What proves that a process is one of a family. */
export type Evidence = { members: number[]; versions: number[]; sessions: number[] };

type Candidate = Partial<Ids> & { pid: number; sessionId?: number };

/**
 * Some processes and their descendants, followed from fork to fork. The kernel says that a member
 * forked but not whom, so each event prompts a look at the new pids, their parents and their
 * sessions. A session's leader that is born and collected between two looks breaks the chain.
 */
export class Family {
  /** Unique ids. A dead member's stays until its children have been looked for. */
  readonly ids = new Set<number>();
  /** The unique ids of the members whose exit the kernel has yet to report, by pid. */
  readonly watched = new Map<number, number>();
  /** The members' unique ids, by each version that they were seen to have. */
  readonly #versions = new Map<number, number>();
  readonly #sessions: Sessions;
  #judged = new Set<number>();
  #judgedAt = 0;
  #hasGrown = false;
  readonly #calls: DarwinCalls;
  readonly #queue: Kqueue;
  readonly #listener: FamilyListener;

  constructor(calls: DarwinCalls, open: OpenKqueue, listener: FamilyListener) {
    this.#calls = calls;
    this.#listener = listener;
    this.#sessions = new Sessions(calls);
    this.#queue = open(() => {
      // A shell that starts a job is gone within a millisecond or two, and the events can wait.
      this.#adoptNewcomers();
      this.catchUp();
    });
  }

  get evidence(): Evidence {
    const versions = [...this.#versions.keys()];
    return { members: [...this.ids], versions, sessions: this.#sessions.ids };
  }

  /** Whether this is a member, a member's child, or in a session that a member led. */
  includes(candidate: Candidate): boolean {
    const { uniqueId = NaN, parentUniqueId = NaN, originalParentVersion = NaN } = candidate;
    return (
      this.ids.has(uniqueId) ||
      this.ids.has(parentUniqueId) ||
      this.#versions.has(originalParentVersion) ||
      this.#sessions.has(candidate.sessionId ?? NaN)
    );
  }

  /** Takes in processes that were proven in another way. */
  add(processes: readonly Candidate[]): void {
    for (const candidate of processes) this.#adopt(candidate);
    if (this.#hasGrown) this.catchUp();
  }

  catchUp(): void {
    let hasLost = false;
    // A newcomer may have forked before it was watched, so each one costs another pass.
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const ended = this.#takeEnded();
      const foundNewcomers = this.#adoptNewcomers();
      this.#forget(ended);
      hasLost ||= ended.size > 0;
      if (!foundNewcomers) break;
    }
    if (this.#hasGrown) this.#listener.onGrowth();
    this.#hasGrown = false;
    if (hasLost) this.#listener.onLoss();
  }

  #takeEnded(): Set<number> {
    for (const { subject, hasEnded } of this.#queue.take()) {
      this.#noteVersion(readIds(this.#calls, subject));
      if (hasEnded) this.watched.delete(subject);
    }
    const running = new Set(this.watched.values());
    return new Set([...this.ids].filter((id) => !running.has(id)));
  }

  #adoptNewcomers(): boolean {
    const fresh = this.#readFresh();
    // A member may have left a session since the last look, which raises no event.
    this.#sessions.dropVacated(this.ids, this.watched.keys());
    const { size } = this.ids;
    for (const candidate of oldestFirst(fresh)) {
      this.#judged.add(candidate.pid);
      if (this.includes(candidate)) this.#adopt(candidate);
    }
    return this.ids.size > size;
  }

  /** The kernel lists the newest first, and they are the ones that may be about to go. */
  #readFresh(): Candidate[] {
    if (now() - this.#judgedAt > REMEMBER_PIDS_MS) this.#judged.clear();
    this.#judgedAt = now();
    const pids = readPids(this.#calls);
    const fresh = pids.flatMap((pid) => {
      const ids = this.#judged.has(pid) ? undefined : readIds(this.#calls, pid);
      return ids ? { pid, ...ids, sessionId: readSession(this.#calls, pid) } : [];
    });
    this.#judged = new Set(pids.filter((pid) => this.#judged.has(pid)));
    return fresh;
  }

  #adopt(candidate: Candidate): void {
    const { pid, uniqueId } = candidate;
    if (uniqueId === undefined || this.ids.has(uniqueId)) return;
    this.ids.add(uniqueId);
    this.#sessions.add(pid, uniqueId);
    this.#hasGrown = true;
    if (this.#queue.watch(pid, EVFILT_PROC, NOTE_FORK + NOTE_EXEC + NOTE_EXIT)) {
      this.watched.set(pid, uniqueId);
    }
    this.#noteVersion(candidate);
    // It may have changed its program before it was watched.
    this.#noteVersion(readIds(this.#calls, pid));
  }

  #noteVersion({ uniqueId = NaN, version }: Partial<Ids> = {}): void {
    if (version === undefined || !this.ids.has(uniqueId) || this.#versions.has(version)) return;
    this.#versions.set(version, uniqueId);
    this.#hasGrown = true;
  }

  #forget(ended: ReadonlySet<number>): void {
    if (ended.size === 0) return;
    for (const id of ended) this.ids.delete(id);
    for (const [version, id] of this.#versions) {
      if (ended.has(id)) this.#versions.delete(version);
    }
    this.#sessions.dropVacated(this.ids, this.watched.keys());
  }
}
