import { errorMessage } from "../platform/errors.ts";
import { sendSignal } from "../platform/signal.ts";
import type { ProcessTable } from "../platform/table.ts";
import type { Container, LiveProcess, ProcessSystem } from "../platform/types.ts";
import { findKept } from "./protocol.ts";

/** The adapter's tree, as it was at the last look. */
export class Tree {
  readonly container: Container;
  isEmpty = false;
  /** Members to stop, children first. */
  members: LiveProcess[] = [];
  kept: LiveProcess[] = [];
  listingError: string | undefined;
  #table: ProcessTable | undefined;
  /** Forgotten once the group is seen empty, since a stranger may get the id after that. */
  #groupId: number | undefined;
  #hasLingered = false;
  readonly #system: ProcessSystem;
  readonly #keep: readonly string[];

  constructor(system: ProcessSystem, container: Container, keep: readonly string[]) {
    this.#system = system;
    this.container = container;
    this.#keep = keep;
    this.#groupId = container.groupId;
  }

  /** Where something is left that no listing could name, the adapter's pid stands for it. */
  get survivors(): number[] {
    const isUnnamed = !this.isEmpty && this.members.length === 0;
    return isUnnamed ? [this.container.adapterPid] : this.members.map(({ pid }) => pid);
  }

  async look(): Promise<void> {
    [this.members, this.kept] = [[], []];
    this.isEmpty = this.container.isEmpty();
    if (this.isEmpty) return;
    try {
      await this.#list();
    } catch (error) {
      // Without a listing the group is all that can be reached, and SIGCONT tells if it is there.
      this.listingError = errorMessage(error);
      await this.#signalGroup("SIGCONT");
      this.isEmpty = this.#groupId === undefined && !this.container.countsMembers;
    }
  }

  /** Waits until the tree is empty or an ending comes. */
  async linger(ending: Promise<unknown>): Promise<void> {
    const ended = ending.then(() => "ended");
    do {
      await this.look();
      if (this.isEmpty) return;
      this.#hasLingered = true;
    } while ((await Promise.race([ended, this.container.changed(Infinity)])) !== "ended");
  }

  /** The group gets one signal, which no fork can outrun. Each member outside it gets its own. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    for (const member of this.members) {
      if (!this.#table || (this.#groupId && member.groupId === this.#groupId)) continue;
      const target = { process: member, seenIn: this.#table };
      // A member that could not be checked this time is tried again in the next round.
      await sendSignal(this.#system, target, signal).catch(() => undefined);
    }
    await this.#signalGroup(signal);
    if (signal !== "SIGKILL") await this.#signalGroup("SIGCONT");
  }

  async #list(): Promise<void> {
    const { table, members } = await this.container.list();
    const rule = { adapterSession: this.container.groupId, keep: this.#keep };
    this.kept = [...findKept(table, members, rule)];
    const keptPids = new Set(this.kept.map(({ pid }) => pid));
    this.members = table.childrenFirst(members.filter(({ pid }) => !keptPids.has(pid)));
    this.#table = table;
    this.isEmpty = table.settled && this.members.length === 0;
    // During a long wait the group may have emptied unseen, so only a member in it proves it ours.
    if (!table.settled && !this.#hasLingered) return;
    if (!members.some(({ groupId }) => groupId === this.#groupId)) this.#groupId = undefined;
  }

  async #signalGroup(signal: NodeJS.Signals): Promise<void> {
    if (this.#groupId === undefined) return;
    const outcome = await sendSignal(this.#system, { ownGroup: this.#groupId }, signal);
    if (outcome === "gone") this.#groupId = undefined;
  }
}
