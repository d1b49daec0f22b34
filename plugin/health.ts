import type { LifecycleEvent, TreeStatus } from "../leases/internal.ts";
import type { ServiceHealth } from "./host.ts";
import { COMMAND } from "./names.ts";

const RECHECK_MS = 5000;

type Subject = Pick<LifecycleEvent, "leaseId" | "sessionKey">;

/** Keeps each tree that could not be cleared in the Gateway's health, until it is gone. */
export class TreeHealth {
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;
  readonly #uncleared = new Map<string, string>();
  readonly #health: ServiceHealth | undefined;
  readonly #inspect: () => Promise<TreeStatus[]>;

  constructor(health: ServiceHealth | undefined, inspect: () => Promise<TreeStatus[]>) {
    this.#health = health;
    this.#inspect = inspect;
  }

  note(event: LifecycleEvent): void {
    if (event.type === "refused" && event.outcome === "incomplete") this.#add(event, event.reason);
    if (event.type === "finished" && this.#uncleared.delete(idOf(event))) this.#publish();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  /** Clients that may see no session may see the health, so it names none. */
  #add(subject: Subject, reason: string): void {
    const name =
      subject.leaseId === undefined ? "an agent without a lease" : `lease ${subject.leaseId}`;
    this.#uncleared.set(idOf(subject), `${name} (${reason})`);
    this.#publish();
  }

  #publish(): void {
    clearTimeout(this.#timer);
    if (this.#isStopped) return;
    if (this.#uncleared.size === 0) return this.#health?.clearFailure();
    const trees = [...this.#uncleared.values()].join(", ");
    this.#health?.reportFailure(
      new Error(`Could not stop all the processes of ${trees}. "${COMMAND} ps" shows them.`),
    );
    this.#timer = setTimeout(() => void this.#recheck(), RECHECK_MS).unref();
  }

  /** No event comes when an operator ends the last process by hand. */
  async #recheck(): Promise<void> {
    const known = [...this.#uncleared.keys()];
    const trees = await this.#inspect().catch(() => undefined);
    const left = new Set(trees?.filter(({ status }) => status !== "gone").map(idOf) ?? known);
    for (const id of known) if (!left.has(id)) this.#uncleared.delete(id);
    this.#publish();
  }
}

function idOf({ leaseId, sessionKey }: Subject): string {
  return leaseId ?? `key ${sessionKey ?? ""}`;
}
