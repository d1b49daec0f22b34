/** Writes down what an agent is doing, for `ps`, which runs in another process. */
import type { Activity, LeasedTree, StateDir } from "../leases/internal.ts";

/** An agent can send hundreds of messages in a second. */
const LAG_MS = 1000;

export type Work = Pick<Activity, "tool" | "awaitsApprovalSince">;

export class ActivityNote {
  #state: Activity = { busy: true };
  #lastHeardAt: number | undefined;
  #readWork: () => Work = () => ({});
  #noted = "";
  #timer: NodeJS.Timeout | undefined;
  readonly #notes: StateDir["notes"];
  readonly #tree: LeasedTree;

  constructor({ notes }: StateDir, tree: LeasedTree) {
    this.#notes = notes;
    this.#tree = tree;
  }

  follow(readWork: () => Work): void {
    this.#readWork = readWork;
  }

  noteBusy(busy: boolean): void {
    this.#state = { busy, [busy ? "busySince" : "idleSince"]: Date.now() };
    this.#write();
  }

  noteHeard(): void {
    this.#lastHeardAt = Date.now();
    this.#timer ??= setTimeout(() => this.#write(), LAG_MS).unref();
    this.noteWork();
  }

  /** A change of tool or approval is written at once. */
  noteWork(): void {
    if (JSON.stringify(this.#readWork()) !== this.#noted) this.#write();
  }

  #write(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#tree.ending) return;
    const work = this.#readWork();
    this.#noted = JSON.stringify(work);
    const activity = {
      ...this.#state,
      ...(this.#state.busy && work),
      lastHeardAt: this.#lastHeardAt,
    };
    this.#notes.write(this.#tree.lease.leaseId, "activity", activity);
  }
}
