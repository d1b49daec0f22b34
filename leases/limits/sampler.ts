import type { Limits, Meter, Platform, Size } from "../../platform/types.ts";
import { sumUsage } from "../inspect.ts";
import type { LeaseSettings } from "../options.ts";
import type { Observer } from "../proof/observer.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import { highestOf } from "../store/ending.ts";
import type { StateDir } from "../store/state-dir.ts";
import { hasLimit } from "./excess.ts";
import { Guard } from "./guard.ts";
import { intervalFor, LONGEST_INTERVAL_MS, SHORTEST_INTERVAL_MS } from "./pace.ts";
import { readGroup, type Group, type Reading } from "./reading.ts";
import type { SessionCgroup } from "./session-cgroup.ts";

/** A tree under its limits is measured exactly only when it has grown by this factor. */
const GROWTH = 1.1;

export type Scope = { state: StateDir; observer: Observer<Platform>; settings: LeaseSettings };

/** What is remembered of a group between samples. */
type Watch = {
  guard: Guard;
  startedAt: number;
  at: number;
  dueAt: number;
  size?: Size;
  /** The upper bound of the group's memory when that was last measured exactly. */
  measuredBytes: number;
  /** Set from a reading until any command that it has found to be too much is gone. */
  isBusy: boolean;
};

/** Looks at each session that has a limit, and notes peaks. With no such session it has no timer. */
export class Sampler {
  #timer: NodeJS.Timeout | undefined;
  #isSampling = false;
  readonly #watches = new WeakMap<LeasedTree, Watch>();
  readonly #meter: Meter | undefined;
  readonly #scope: Scope;
  readonly #trees: ReadonlyMap<string, LeasedTree>;
  readonly #cgroupOf: (tree: LeasedTree) => SessionCgroup | undefined;

  constructor(
    scope: Scope,
    trees: ReadonlyMap<string, LeasedTree>,
    cgroupOf: (tree: LeasedTree) => SessionCgroup | undefined,
  ) {
    this.#scope = scope;
    this.#trees = trees;
    this.#cgroupOf = cgroupOf;
    this.#meter = scope.observer.system.createMeter?.();
  }

  /** Called when a limit or the number of trees has changed. */
  refresh(): void {
    clearTimeout(this.#timer);
    const dueAt = this.#groups()
      .filter(([first]) => hasLimit(first.limits))
      .reduce((soonest, [first]) => Math.min(soonest, this.#watchOf(first).dueAt), Infinity);
    if (this.#isSampling || dueAt === Infinity) return;
    const delayMs = Math.max(0, dueAt - performance.now());
    this.#timer = setTimeout(() => void this.#tick(dueAt), delayMs).unref();
  }

  /** Looks at a tree and its parts now. */
  async sample(tree: LeasedTree): Promise<void> {
    await this.#sample(this.#groups().filter((group) => group.includes(tree)));
    this.refresh();
  }

  async #tick(dueAt: number): Promise<void> {
    const now = Math.max(dueAt, performance.now());
    const isDue = ([first]: Group): boolean =>
      hasLimit(first.limits) && this.#watchOf(first).dueAt <= now;
    this.#isSampling = true;
    await this.#sample(this.#groups().filter(isDue));
    this.#isSampling = false;
    this.refresh();
  }

  /** A new group's first turn is fixed at once, so that no run of refreshes can put it off. */
  #watchOf(first: LeasedTree): Watch {
    const watch = this.#watches.get(first) ?? {
      ...{ guard: new Guard(this.#scope), startedAt: performance.now(), at: 0 },
      ...{ dueAt: nextBeat(longestIntervalFor(first, 0)), measuredBytes: 0, isBusy: false },
    };
    this.#watches.set(first, watch);
    return watch;
  }

  #groups(): Group[] {
    const running = [...this.#trees.values()].filter(({ wrapper }) => wrapper?.isRunning);
    const groups = Map.groupBy(running, ({ request, lease }) => request.partOf ?? lease.leaseId);
    return [...groups.values()] as Group[];
  }

  /** A sample that fails is only one sample less, and the next may find a file descriptor free. */
  async #sample(groups: Group[]): Promise<void> {
    const dueAt = nextBeat(LONGEST_INTERVAL_MS);
    for (const [first] of groups) this.#watchOf(first).dueAt = dueAt;
    const roots = groups
      .flat()
      .map(({ lease }) => ({ pid: lease.rootPid, birth: lease.rootBirth ?? "" }));
    const bounds = await this.#meter?.(roots).catch(() => undefined);
    await Promise.allSettled(
      groups.map((group) => {
        const parts = bounds && group.map(({ lease }) => bounds.get(lease.rootPid) ?? {});
        return this.#sampleGroup(group, parts && sumUsage(parts));
      }),
    );
  }

  async #sampleGroup(group: Group, bound: Size | undefined): Promise<void> {
    const [first] = group;
    const watch = this.#watchOf(first);
    if (watch.isBusy) return;
    const shareOf = (size: Size): number => shareOfLimits(size, first.limits);
    const cgroup = this.#cgroupOf(first);
    if (cgroup?.takeKill()) watch.guard.noteKill(group);

    // An exact measure is costly, so a cheap upper bound rules out most groups.
    const hasGrown = !!bound && bound.memoryBytes > watch.measuredBytes * GROWTH;
    if (hasGrown) watch.measuredBytes = bound.memoryBytes;
    const isFar = bound && !hasGrown && shareOf(bound) <= 1 && !cgroup?.needsLook();
    const size = isFar ? bound : await this.#measure(group, watch, cgroup);

    const at = performance.now();
    // Growth is between figures of one kind.
    const growth = shareOf(bound ?? size) - shareOf(watch.size ?? bound ?? size);
    const interval = first.isEnding
      ? Infinity
      : intervalFor(shareOf(size), growth / (at - watch.at));
    const dueAt = nextBeat(Math.min(interval, longestIntervalFor(first, at - watch.startedAt)));
    Object.assign(watch, { at, size: bound ?? size, dueAt });
  }

  async #measure(group: Group, watch: Watch, cgroup: SessionCgroup | undefined): Promise<Size> {
    watch.isBusy = true;
    let enforced: Promise<void> = Promise.resolve();
    try {
      const reading = await readGroup(this.#scope, group, cgroup?.takeRefusal() ?? false);
      if (!reading) return { memoryBytes: 0, processCount: 0 };
      this.#noteCost(group[0], reading);
      // The other sessions do not wait for this one's hog to end.
      enforced = watch.guard.enforce(group, reading, cgroup);
      return { memoryBytes: reading.memoryBytes, processCount: reading.members.length };
    } finally {
      void enforced.finally(() => (watch.isBusy = false));
    }
  }

  #noteCost({ lease, request, ending }: LeasedTree, { cost }: Reading): void {
    const { notes } = this.#scope.state;
    if (request.partOf !== undefined || ending) return;
    notes.write(lease.leaseId, "cost", highestOf(cost, notes.read(lease.leaseId, "cost")));
  }
}

function shareOfLimits({ memoryBytes, processCount }: Size, limits: Limits): number {
  const { maxMemoryBytes = Infinity, maxProcesses = Infinity } = limits;
  return Math.max(memoryBytes / maxMemoryBytes, processCount / maxProcesses);
}

/** A command with a limit of its own may be over in a second, so it is looked at early. */
function longestIntervalFor({ request }: LeasedTree, ageMs: number): number {
  if (!request.limits) return LONGEST_INTERVAL_MS;
  return Math.min(LONGEST_INTERVAL_MS, Math.max(SHORTEST_INTERVAL_MS, ageMs / 2));
}

/** All who have the same interval are due together, and so share one wake-up and one listing. */
function nextBeat(intervalMs: number): number {
  // A timer can fire a moment before its beat.
  return Math.ceil((performance.now() + intervalMs / 10) / intervalMs) * intervalMs;
}
