import type { Meter, Platform, Size } from "../../platform/types.ts";
import { inspect, sumUsage } from "../inspect.ts";
import type { LeaseSettings } from "../options.ts";
import type { Observer } from "../proof/observer.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import type { StateDir } from "../store/state-dir.ts";
import { findExcess, hasLimit, stopForExcess } from "./excess.ts";
import { intervalFor, LONGEST_INTERVAL_MS } from "./pace.ts";

/** A tree under its limits is measured exactly only when it has grown by this factor. */
const GROWTH = 1.1;

export type Scope = { state: StateDir; observer: Observer<Platform>; settings: LeaseSettings };

/** An agent's tree, and those of its terminals. */
type Group = [LeasedTree, ...LeasedTree[]];
type Sample = { at: number; size?: Size; dueAt: number };

/** Enforces limits where the kernel does not, and notes peaks. With no limit or no tree it has no timer. */
export class Sampler {
  #timer: NodeJS.Timeout | undefined;
  #isSampling = false;
  readonly #samples = new WeakMap<LeasedTree, Sample>();
  readonly #boundsMeasuredAt = new WeakMap<LeasedTree, number>();
  readonly #meter: Meter | undefined;
  readonly #scope: Scope;
  readonly #trees: ReadonlyMap<string, LeasedTree>;
  readonly #isHeldByKernel: (group: Group) => boolean;

  constructor(
    scope: Scope,
    trees: ReadonlyMap<string, LeasedTree>,
    isHeldByKernel: (group: LeasedTree[]) => boolean,
  ) {
    this.#scope = scope;
    this.#trees = trees;
    this.#isHeldByKernel = isHeldByKernel;
    this.#meter = scope.observer.system.createMeter?.();
  }

  /** Called when a limit or the number of trees has changed. */
  refresh(): void {
    clearTimeout(this.#timer);
    if (this.#isSampling || this.#trees.size === 0 || !hasLimit(this.#scope.settings)) return;
    const dueAt = this.#groups().reduce(
      (soonest, [first]) => Math.min(soonest, this.#lastOf(first).dueAt),
      nextBeat(LONGEST_INTERVAL_MS),
    );
    const delayMs = Math.max(0, dueAt - performance.now());
    this.#timer = setTimeout(() => void this.#tick(dueAt), delayMs).unref();
  }

  /** A tree with its parts. */
  async sample(tree: LeasedTree): Promise<void> {
    await this.#sample(this.#groups().filter((group) => group.includes(tree)));
    this.refresh();
  }

  async #tick(dueAt: number): Promise<void> {
    const now = Math.max(dueAt, performance.now());
    this.#isSampling = true;
    await this.#sample(
      this.#groups().filter(([first]) => (this.#samples.get(first)?.dueAt ?? 0) <= now),
    );
    this.#isSampling = false;
    this.refresh();
  }

  /** A new group's first turn is fixed at once, so that no run of refreshes can put it off. */
  #lastOf(first: LeasedTree): Sample {
    const last = this.#samples.get(first) ?? { at: 0, dueAt: nextBeat(LONGEST_INTERVAL_MS) };
    this.#samples.set(first, last);
    return last;
  }

  #groups(): Group[] {
    const running = [...this.#trees.values()].filter(({ wrapper }) => wrapper?.isRunning);
    const groups = Map.groupBy(running, ({ request, lease }) => request.partOf ?? lease.leaseId);
    return [...groups.values()] as Group[];
  }

  /** A sample that fails is only one sample less, and the next may find a file descriptor free. */
  async #sample(groups: Group[]): Promise<void> {
    const dueAt = nextBeat(LONGEST_INTERVAL_MS);
    for (const [first] of groups) this.#lastOf(first).dueAt = dueAt;
    const sampled = groups.filter((group) => !this.#isHeldByKernel(group));
    const roots = sampled
      .flat()
      .map(({ lease }) => ({ pid: lease.rootPid, birth: lease.rootBirth ?? "" }));
    const bounds = await this.#meter?.(roots).catch(() => undefined);
    await Promise.allSettled(
      sampled.map((group) => {
        const parts = bounds && group.map(({ lease }) => bounds.get(lease.rootPid) ?? {});
        return this.#sampleGroup(group, parts && sumUsage(parts));
      }),
    );
  }

  async #sampleGroup(group: Group, bound: Size | undefined): Promise<void> {
    const [first] = group;
    const size = bound && !this.#needsMeasuring(first, bound) ? bound : await this.#measure(group);
    const [at, last] = [performance.now(), this.#lastOf(first)];
    // Growth is between figures of one kind.
    const growth = this.#shareOf(bound ?? size) - this.#shareOf(last.size ?? bound ?? size);
    const interval = intervalFor(this.#shareOf(size), growth / (at - last.at));
    const dueAt = nextBeat(first.isEnding ? LONGEST_INTERVAL_MS : interval);
    this.#samples.set(first, { at, size: bound ?? size, dueAt });
  }

  /** An exact measure is costly, so a cheap upper bound rules out most groups. */
  #needsMeasuring(first: LeasedTree, bound: Size): boolean {
    const hasGrown = bound.memoryBytes > (this.#boundsMeasuredAt.get(first) ?? 0) * GROWTH;
    if (hasGrown) this.#boundsMeasuredAt.set(first, bound.memoryBytes);
    return hasGrown || this.#shareOf(bound) > 1;
  }

  #shareOf({ memoryBytes, processCount }: Size): number {
    const { maxMemoryBytes = Infinity, maxProcesses = Infinity } = this.#scope.settings;
    return Math.max(memoryBytes / maxMemoryBytes, processCount / maxProcesses);
  }

  /** Neither a wrapper nor a kept daemon counts, since the command cannot shrink the one, nor a stop the other. */
  async #measure(group: Group): Promise<Size> {
    const trees = await inspect(
      this.#scope,
      group.map(({ target }) => target),
    );
    const processes = trees.flatMap(({ processes, lease }) =>
      processes.filter(({ pid, sparedBecause }) => pid !== lease?.rootPid && !sparedBecause),
    );
    const { memoryBytes } = sumUsage(processes);
    for (const tree of group.filter(({ request }) => !request.partOf && memoryBytes > 0)) {
      tree.peakMemoryBytes = Math.max(memoryBytes, tree.peakMemoryBytes ?? 0);
    }
    const { settings } = this.#scope;
    const excess = findExcess(processes, settings);
    if (excess) stopForExcess(group, excess, settings.graceMs);
    return { memoryBytes, processCount: processes.length };
  }
}

/** All who have the same interval are due together, and so share one wake-up and one listing. */
function nextBeat(intervalMs: number): number {
  // A timer can fire a moment before its beat.
  return Math.ceil((performance.now() + intervalMs / 10) / intervalMs) * intervalMs;
}
