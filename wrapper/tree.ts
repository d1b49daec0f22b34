import { errorMessage } from "../platform/errors.ts";
import { signalTree } from "../platform/signal-tree.ts";
import { sendSignal, type Target } from "../platform/signal.ts";
import { nameOf, type ProcessTable } from "../platform/table.ts";
import type { Container, LiveProcess, ProcessSystem } from "../platform/types.ts";
import type { SignalledNote } from "./channel.ts";
import { isHostGone, report, request, storeNote } from "./host.ts";
import {
  findDoubted,
  findKept,
  multiplexersIn,
  ownWhereabouts,
  sessionOf,
  type KeepRule,
} from "./keep/index.ts";

const MOST_NOTED = 100;

type Keep = Pick<KeepRule, "keep" | "keepShared">;

/** The adapter's tree, as it was at the last look. */
export class Tree {
  readonly system: ProcessSystem;
  readonly container: Container;
  adapterHasExited = false;
  isEmpty = false;
  /** Members to stop, children first. */
  members: LiveProcess[] = [];
  /** The last that were seen. */
  kept: LiveProcess[] = [];
  listingError: string | undefined;
  #table: ProcessTable | undefined;
  /** Forgotten once the group is seen empty, since a stranger may get the id after that. */
  #groupId: number | undefined;
  #hasLingered = false;
  #listingFailed = false;
  readonly #noted: SignalledNote["processes"] = [];
  readonly #rule: Keep;

  constructor(system: ProcessSystem, container: Container, { keep, keepShared }: Keep) {
    this.system = system;
    this.container = container;
    this.#rule = { keep, keepShared };
    this.#groupId = container.groupId;
    void container.exited.then(() => (this.adapterHasExited = true));
  }

  /** Where that cannot be seen any member may, but on Windows the grace period is such a wait. */
  get writesOutput(): boolean {
    const { container, members } = this;
    return members.some((member) => container.writesOutput?.(member) ?? !container.onlyKills);
  }

  async look(): Promise<void> {
    [this.members, this.#listingFailed] = [[], false];
    this.isEmpty = this.container.isEmpty();
    if (this.isEmpty) return void (this.kept = []);
    try {
      await this.#list();
    } catch (error) {
      [this.listingError, this.#listingFailed] = [errorMessage(error), true];
      await this.#probeGroup();
      this.isEmpty =
        this.#groupId === undefined && this.adapterHasExited && !this.container.countsMembers;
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

  /**
   * The group gets one signal, which no fork can outrun, unless a kept process is in it. Each other
   * member gets its own. Parents go first: a shell that saw its child end would run its next command.
   */
  async signal(signal: NodeJS.Signals): Promise<void> {
    const seenIn = this.#table;
    const isInGroup = ({ groupId }: LiveProcess): boolean => groupId === this.#groupId;
    const ownGroup = this.kept.some(isInGroup) ? undefined : this.#groupId;
    const others = ownGroup ? this.members.filter((member) => !isInGroup(member)) : this.members;
    const targets: Target[] = seenIn ? others.map((process) => ({ process, seenIn })) : [];
    const { adapter } = this.container;
    const group = ownGroup === undefined ? undefined : { ownGroup };
    if (group) targets.push(group);
    else if (adapter && this.#listingFailed) targets.push({ ownChild: adapter });

    this.#noteSignalled();
    const outcomes = await signalTree(this.system, targets.reverse(), signal);
    if (group && outcomes.get(group) === "gone") this.#groupId = undefined;
  }

  /** A host that has died cannot hear what the tree cost, so that is left in the note. */
  reportEnd(): void {
    const { container, members } = this;
    // Where something is left that no listing could name, the adapter's pid stands for it.
    const isUnnamed = !this.isEmpty && members.length === 0;
    const survivors = isUnnamed ? [container.adapterPid] : members.map(({ pid }) => pid);
    const cost = container.cost?.();
    report({ type: "done", survivors, cost });
    if (cost && isHostGone()) storeNote({ processes: this.#noted, cost });
  }

  #noteSignalled(): void {
    const processes = this.#noted;
    const isNew = (member: LiveProcess): boolean =>
      !processes.some(({ pid }) => pid === member.pid);
    // Parents first, since a job is known by its top.
    const added = this.members
      .toReversed()
      .filter(isNew)
      .slice(0, MOST_NOTED - processes.length);
    if (added.length === 0) return;
    processes.push(
      ...added.map((each) => ({ pid: each.pid, parentPid: each.parentPid, name: nameOf(each) })),
    );
    storeNote({ processes });
  }

  async #list(): Promise<void> {
    const { table, members } = await this.container.list();
    const { adapterPid, groupId } = this.container;
    const self = table.at(table.selfPid);
    const { survey } = this.system;
    const user = request?.user ?? ownWhereabouts();
    const rule = {
      ...this.#rule,
      adapterPid: this.adapterHasExited ? undefined : adapterPid,
      adapterSession: groupId ?? request?.hostSession ?? (self && sessionOf(self)),
      multiplexers: multiplexersIn(process.env),
      user,
      doubted: request
        ? request.doubted
        : findDoubted(user, survey?.describe(process.ppid) ?? table.at(process.ppid)),
    };
    const kept = findKept(table, members, rule, survey);
    const keptPids = new Set([...kept.keys()].map(({ pid }) => pid));
    this.kept = members.filter(({ pid }) => keptPids.has(pid));
    this.members = table.childrenFirst(members.filter(({ pid }) => !keptPids.has(pid)));
    this.#table = table;
    this.isEmpty = table.settled && this.members.length === 0;
    // During a long wait the group may have emptied unseen, so only a member in it proves it ours.
    if (!table.settled && !this.#hasLingered) return;
    if (!members.some(({ groupId }) => groupId === this.#groupId)) this.#groupId = undefined;
  }

  /** Without a listing the group is all that can be reached, and SIGCONT tells if it is there. */
  async #probeGroup(): Promise<void> {
    if (this.#groupId === undefined) return;
    const outcome = await sendSignal(this.system, { ownGroup: this.#groupId }, "SIGCONT");
    if (outcome === "gone") this.#groupId = undefined;
  }
}
