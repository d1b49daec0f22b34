import type { Meter, Platform } from "../platform/types.ts";
import { describeMemory, inspect, sumUsage, type ProcessStatus } from "./inspect.ts";
import type { Observer } from "./proof/observer.ts";
import type { LeasedTree } from "./start/leased-tree.ts";
import { intentOf } from "./store/ending.ts";
import type { StateDir } from "./store/state-dir.ts";

/** With the grace period below, a tree is gone within five seconds of going over its cap. */
const INTERVAL_MS = 2500;
const LONGEST_GRACE_MS = 1000;
/** A tree under its cap is measured exactly only when it has grown by this factor. */
const GROWTH = 1.1;

type Scope = {
  state: StateDir;
  observer: Observer<Platform>;
  settings: { maxMemoryBytes?: number; graceMs: number };
};

/** Enforces `maxMemoryBytes`, and notes each tree's peak. With no cap or no tree it has no timer. */
export class MemoryWatch {
  #timer: NodeJS.Timeout | undefined;
  #isSampling = false;
  readonly #boundsMeasuredAt = new WeakMap<LeasedTree, number>();
  readonly #meter: Meter | undefined;
  readonly #scope: Scope;
  readonly #trees: ReadonlyMap<string, LeasedTree>;

  constructor(scope: Scope, trees: ReadonlyMap<string, LeasedTree>) {
    this.#scope = scope;
    this.#trees = trees;
    this.#meter = scope.observer.system.createMeter?.();
  }

  /** Called when the cap or the number of trees has changed. */
  refresh(): void {
    if (this.#scope.settings.maxMemoryBytes !== undefined && this.#trees.size > 0) {
      this.#timer ??= setInterval(() => void this.#tick(), INTERVAL_MS).unref();
    } else {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
  }

  /** One tree with its parts, or all of them. A sample that fails is only one sample less. */
  async sample(only?: LeasedTree): Promise<void> {
    const running = [...this.#trees.values()].filter(({ wrapper }) => wrapper?.isRunning);
    const groups = Map.groupBy(running, ({ request, lease }) => request.partOf ?? lease.leaseId);
    const chosen = [...groups].filter(([leaseId]) => !only || leaseId === only.lease.leaseId);
    try {
      const due = await this.#findDue(chosen.map(([, group]) => group));
      await Promise.all(due.map((group) => this.#measure(group)));
    } catch {
      // The next one may find a file descriptor free.
    }
  }

  async #tick(): Promise<void> {
    if (this.#isSampling) return;
    this.#isSampling = true;
    await this.sample();
    this.#isSampling = false;
  }

  /** An exact measure is costly, so a cheap upper bound rules out most groups. */
  async #findDue(groups: LeasedTree[][]): Promise<LeasedTree[][]> {
    const { maxMemoryBytes = Infinity } = this.#scope.settings;
    const bounds = await this.#meter?.(
      groups.flat().map(({ lease }) => ({ pid: lease.rootPid, birth: lease.rootBirth ?? "" })),
    );
    return groups.filter((group) => {
      const [first] = group;
      if (!bounds || !first) return true;
      const bound = group.reduce((sum, { lease }) => sum + (bounds.get(lease.rootPid) ?? 0), 0);
      const hasGrown = bound > (this.#boundsMeasuredAt.get(first) ?? 0) * GROWTH;
      if (hasGrown) this.#boundsMeasuredAt.set(first, bound);
      return hasGrown || bound > maxMemoryBytes;
    });
  }

  /** Neither a wrapper nor a kept daemon counts, since the command cannot shrink the one, nor a stop the other. */
  async #measure(group: LeasedTree[]): Promise<void> {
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

    const { maxMemoryBytes = Infinity, graceMs } = this.#scope.settings;
    if (memoryBytes <= maxMemoryBytes) return;
    const intent = intentOf("memory", explain(processes, memoryBytes, maxMemoryBytes));
    const periods = { eofGraceMs: 0, graceMs: Math.min(graceMs, LONGEST_GRACE_MS) };
    for (const tree of group) void tree.stop(intent, periods);
  }
}

function explain(processes: ProcessStatus[], used: number, cap: number): string {
  const { name, pid, memoryBytes } = processes.reduce((a, b) =>
    (a.memoryBytes ?? 0) >= (b.memoryBytes ?? 0) ? a : b,
  );
  const largest = `its largest process was ${name} (pid ${pid}), with ${describeMemory(memoryBytes ?? 0)}`;
  return `it used ${describeMemory(used)}, and maxMemoryBytes is ${cap} (${describeMemory(cap)}); ${largest}`;
}
