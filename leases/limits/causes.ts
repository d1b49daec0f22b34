/** Endings that come from the kernel or from systemd, and look like any other exit to a wrapper. */
import { countOwnKills, readCgroupUsage, readEvents } from "../../platform/linux/cgroups/index.ts";
import type { Limits } from "../../platform/types.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import { intentOf, type Ending, type Intent } from "../store/ending.ts";
import { refusedByKernel } from "./excess.ts";
import { findUnitStop } from "./unit-stop.ts";

/** How a shell or npx exits when the program that it ran has had SIGKILL. */
const KILLED_CODE = 137;
/** A Job refuses an allocation and says nothing, so a failure this near the limit is put down to it. */
const NEARLY_FULL = 0.9;
const KILLED = intentOf(
  "memory",
  "the kernel killed it, since the machine or its host's unit had run out",
);

export class OutsideCauses {
  /** Each kill in the host's cgroup explains one ending at most. */
  #killsExplained = 0;
  #unitStop: Promise<Intent | undefined> | undefined;
  readonly #unexplainedAtStart = new WeakMap<LeasedTree, number>();
  readonly #limits: Limits;
  readonly #usesJobs: boolean;

  constructor(limits: Limits, { usesJobs }: { usesJobs: boolean }) {
    this.#limits = limits;
    this.#usesJobs = usesJobs;
  }

  noteStart(tree: LeasedTree): void {
    this.#unexplainedAtStart.set(tree, countOwnKills() - this.#killsExplained);
  }

  /** The ending as it should be recorded. The tree's cgroup must still be there. */
  async explain(tree: LeasedTree, seen: Ending): Promise<Ending> {
    const ending = this.#blameMemory(tree, seen) ?? (await this.#blameSystemd(tree, seen)) ?? seen;
    const peakMemoryBytes = peakOf(tree, ending);
    return { ...ending, ...(peakMemoryBytes > 0 && { peakMemoryBytes }) };
  }

  #blameMemory(tree: LeasedTree, ending: Ending): Ending | undefined {
    if (!isUnasked(ending)) return undefined;
    const { cgroup } = tree.lease;
    const events = cgroup === undefined ? undefined : readEvents(cgroup);
    if (events?.ranOutOfMemory || this.#hasFilledJob(tree, ending)) {
      return { ...ending, ...refusedByKernel(this.#limits) };
    }
    const wasKilled = ending.signal === "SIGKILL" || ending.exitCode === KILLED_CODE;
    if (!wasKilled || !(events ? events.kills > 0 : this.#claimKill(tree))) return undefined;
    return { ...ending, ...KILLED };
  }

  #hasFilledJob({ wrapper }: LeasedTree, { exitCode }: Ending): boolean {
    const { maxMemoryBytes = Infinity } = this.#limits;
    const peak = wrapper?.reports.exited?.peakBytes ?? 0;
    return this.#usesJobs && exitCode !== 0 && peak >= maxMemoryBytes * NEARLY_FULL;
  }

  #claimKill(tree: LeasedTree): boolean {
    const atStart = this.#unexplainedAtStart.get(tree) ?? Infinity;
    if (countOwnKills() - this.#killsExplained <= atStart) return false;
    this.#killsExplained++;
    return true;
  }

  async #blameSystemd(tree: LeasedTree, ending: Ending): Promise<Ending | undefined> {
    // An agent can act on systemd's signal, and exit, before its wrapper has had its own.
    const maySignal = tree.wrapper?.reports.told !== undefined || tree.request.isService;
    if (ending.cause !== "shutdown" && !(isUnasked(ending) && maySignal)) return undefined;
    this.#unitStop ??= findUnitStop({ isHostAlive: true }).finally(
      () => (this.#unitStop = undefined),
    );
    const intent = await this.#unitStop;
    return intent && { ...ending, ...intent };
  }
}

function isUnasked({ cause }: Ending): boolean {
  return cause === "exited" || cause === "failed-to-start" || cause === "wrapper-died";
}

function peakOf(tree: LeasedTree, ending: Ending): number {
  const { lease, request, wrapper, peakMemoryBytes: sampled = 0 } = tree;
  const cgroup = request.partOf === undefined ? lease.cgroup : undefined;
  const usage = cgroup === undefined ? undefined : readCgroupUsage(cgroup);
  const ofCommand = ending.cause === "memory" ? wrapper?.reports.exited?.peakBytes : 0;
  return usage?.peakMemoryBytes ?? Math.max(sampled, ofCommand ?? 0);
}
