import type { Preparation } from "../prepare.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import type { WrapperProcess } from "../start/wrapper-process.ts";
import type { Ending } from "../store/ending.ts";
import { OutsideCauses } from "./causes.ts";
import { Cgroups } from "./cgroups.ts";
import { Sampler, type Scope } from "./sampler.ts";

/** Holds a host's trees to `maxMemoryBytes` and `maxProcesses`, by sampling, and with a cgroup where it can. */
export class Limiter {
  readonly cgroups: Cgroups;
  readonly sampler: Sampler;
  readonly #causes: OutsideCauses;

  constructor(scope: Scope, trees: ReadonlyMap<string, LeasedTree>, prepared: Preparation) {
    const usesJobs = prepared.limits.enforcedBy === "job";
    this.sampler = new Sampler(scope, trees, (tree) => this.cgroups.of(tree));
    this.cgroups = new Cgroups(
      scope,
      trees,
      prepared.place,
      (tree) => void this.sampler.sample(tree),
    );
    this.#causes = new OutsideCauses({ usesJobs });
  }

  applySettings(): Promise<void> {
    this.sampler.refresh();
    return this.cgroups.applySettings();
  }

  onOpened(tree: LeasedTree): void {
    this.#causes.noteStart(tree);
  }

  admit(tree: LeasedTree, wrapper: WrapperProcess): Promise<void> {
    return this.cgroups.admit(tree, wrapper);
  }

  async confirm(tree: LeasedTree): Promise<void> {
    await this.cgroups.confirm(tree);
    this.sampler.refresh();
  }

  explain(tree: LeasedTree, ending: Ending): Promise<Ending> {
    return this.#causes.explain(tree, ending, this.cgroups.of(tree));
  }

  onFinished(tree: LeasedTree): Promise<void> {
    this.sampler.refresh();
    return this.cgroups.release(tree);
  }
}
