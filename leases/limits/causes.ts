/** Endings that come from the kernel or from systemd, and look like any other exit to a wrapper. */
import { countOwnKills, readEvents } from "../../platform/linux/cgroups/index.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import { highestOf, intentOf, type Ending, type Intent } from "../store/ending.ts";
import { refusedByKernel } from "./excess.ts";
import type { SessionCgroup } from "./session-cgroup.ts";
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
  readonly #usesJobs: boolean;

  constructor({ usesJobs }: { usesJobs: boolean }) {
    this.#usesJobs = usesJobs;
  }

  noteStart(tree: LeasedTree): void {
    this.#unexplainedAtStart.set(tree, countOwnKills() - this.#killsExplained);
  }

  /** The ending as it should be recorded. The tree's cgroup must still be there. */
  async explain(tree: LeasedTree, seen: Ending, cgroup?: SessionCgroup): Promise<Ending> {
    const ending =
      this.#blameMemory(tree, seen, cgroup) ?? (await this.#blameSystemd(tree, seen)) ?? seen;
    const { exited, done } = tree.wrapper?.reports ?? {};
    return { ...ending, ...highestOf({ peakMemoryBytes: exited?.peakBytes }, done?.cost) };
  }

  #blameMemory(tree: LeasedTree, ending: Ending, cgroup?: SessionCgroup): Ending | undefined {
    if (!isUnasked(ending)) return undefined;
    // A tree that can outlive its hog may have ended well in spite of it.
    const mayBeVictim = ending.exitCode !== 0 || !(tree.findOwn ?? tree.request.partOf);
    if ((cgroup?.hasJustKilled && mayBeVictim) || this.#hasFilledJob(tree, ending)) {
      return { ...ending, ...refusedByKernel(tree.limits) };
    }
    const events = cgroup && readEvents(cgroup.path);
    const wasKilled = ending.signal === "SIGKILL" || ending.exitCode === KILLED_CODE;
    if (
      !wasKilled ||
      !(events ? events.kills > 0 && events.timesOutOfMemory === 0 : this.#claimKill(tree))
    )
      return undefined;
    return { ...ending, ...KILLED };
  }

  #hasFilledJob({ wrapper, limits }: LeasedTree, { exitCode }: Ending): boolean {
    const { maxMemoryBytes = Infinity } = limits;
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
