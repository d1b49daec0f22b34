import type { Preparation } from "../prepare.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import type { WrapperProcess } from "../start/wrapper-process.ts";
import type { Ending } from "../store/ending.ts";
import { OutsideCauses } from "./causes.ts";
import { Cgroups } from "./cgroups.ts";
import { Sampler, type Scope } from "./sampler.ts";

/** Holds a host's trees to `maxMemoryBytes` and `maxProcesses`, with a cgroup or else by sampling. */
export class Limiter {
  readonly cgroups: Cgroups;
  readonly sampler: Sampler;
  readonly #causes: OutsideCauses;

  constructor(scope: Scope, trees: ReadonlyMap<string, LeasedTree>, prepared: Preparation) {
    const usesJobs = prepared.limits.enforcedBy === "job";
    this.cgroups = new Cgroups(scope, trees, prepared.place);
    this.sampler = new Sampler(scope, trees, (group) =>
      group.every(({ lease }) => this.cgroups.check(lease.cgroup)),
    );
    this.#causes = new OutsideCauses(scope.settings, { usesJobs });
  }

  applySettings(): Promise<void> {
    this.sampler.refresh();
    return this.cgroups.applySettings();
  }

  onOpened(tree: LeasedTree): void {
    this.#causes.noteStart(tree);
    this.sampler.refresh();
  }

  admit(tree: LeasedTree, wrapper: WrapperProcess): Promise<void> {
    return this.cgroups.admit(tree, wrapper);
  }

  confirm(tree: LeasedTree): Promise<void> {
    return this.cgroups.confirm(tree);
  }

  /** A tree can end, and its cgroup go, before the kernel's notice has been read. */
  explain(tree: LeasedTree, ending: Ending): Promise<Ending> {
    this.cgroups.check(tree.lease.cgroup);
    return this.#causes.explain(tree, ending);
  }

  onFinished(tree: LeasedTree): Promise<void> {
    this.sampler.refresh();
    return this.cgroups.release(tree);
  }
}
