import { errorMessage } from "../../platform/errors.ts";
import { pathIn, type Place } from "../../platform/linux/cgroups/index.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import type { TreeRequest } from "../start/request.ts";
import type { WrapperProcess } from "../start/wrapper-process.ts";
import { hasLimit } from "./excess.ts";
import type { Scope } from "./sampler.ts";
import { SessionCgroup } from "./session-cgroup.ts";

/** A host's cgroups. No method rejects: a tree that cannot have one is sampled instead. */
export class Cgroups {
  readonly #byPath = new Map<string, SessionCgroup>();
  readonly #scope: Scope;
  readonly #trees: ReadonlyMap<string, LeasedTree>;
  readonly #place: Place | undefined;
  readonly #onPressure: (tree: LeasedTree) => void;

  /** `onPressure` is called when the kernel says that a session is at one of its limits. */
  constructor(
    scope: Scope,
    trees: ReadonlyMap<string, LeasedTree>,
    place: Place | undefined,
    onPressure: (tree: LeasedTree) => void,
  ) {
    this.#scope = scope;
    this.#trees = trees;
    this.#place = place;
    this.#onPressure = onPressure;
  }

  of({ lease }: LeasedTree): SessionCgroup | undefined {
    return this.#byPath.get(lease.cgroup ?? "");
  }

  /** It goes on the lease before it is made, so that whoever finds the lease can remove it. */
  pathFor(leaseId: string, { partOf, limits }: TreeRequest): string | undefined {
    if (partOf !== undefined) return this.#trees.get(partOf)?.lease.cgroup;
    const isLimited = hasLimit({ ...this.#scope.settings, ...limits });
    return this.#place && isLimited ? pathIn(this.#place, leaseId) : undefined;
  }

  /** The wrapper of a lease with a cgroup starts nothing until it has been told to. */
  async admit(tree: LeasedTree, wrapper: WrapperProcess): Promise<void> {
    const { cgroup: path } = tree.lease;
    if (path === undefined || !this.#place) return;
    try {
      if (tree.request.partOf === undefined) {
        const onEvent = (): void => {
          if (this.of(tree)?.needsLook()) this.#onPressure(tree);
        };
        this.#byPath.set(path, new SessionCgroup(this.#place, path, tree, onEvent));
      }
      await this.#byPath.get(path)?.admit(wrapper.pid, () => wrapper.isRunning);
    } catch (error) {
      await this.#giveUp(tree, errorMessage(error));
    }
    wrapper.order({ cgroup: tree.lease.cgroup });
  }

  /** For a tree whose command has started. */
  async confirm(tree: LeasedTree): Promise<void> {
    if (tree.lease.cgroup === undefined || tree.wrapper?.reports.started?.isInCgroup) return;
    await this.#giveUp(tree, "its wrapper did not enter it");
  }

  async applySettings(): Promise<void> {
    await Promise.all(
      [...this.#byPath.values()].map((cgroup) =>
        cgroup.applySettings().catch((error: unknown) => {
          const [tree] = this.#treesIn(cgroup.path);
          if (tree) this.#warn(tree, `it keeps its former limits: ${errorMessage(error)}`);
        }),
      ),
    );
  }

  /** Removes a cgroup that has lost its last tree. */
  async release(tree: LeasedTree, path = tree.lease.cgroup): Promise<void> {
    const cgroup = path === undefined ? undefined : this.#byPath.get(path);
    if (!cgroup || this.#treesIn(cgroup.path).length > 0) return;
    this.#byPath.delete(cgroup.path);
    await cgroup.remove().catch((error: unknown) => {
      this.#warn(tree, `its cgroup could not be removed: ${errorMessage(error)}`);
    });
  }

  async #giveUp(tree: LeasedTree, why: string): Promise<void> {
    const { cgroup } = tree.lease;
    this.#warn(tree, `its limits are enforced by sampling, since it got no cgroup: ${why}`);
    await tree.target.amend({ cgroup: undefined }).catch(() => undefined);
    await this.release(tree, cgroup);
  }

  #treesIn(path: string): LeasedTree[] {
    return [...this.#trees.values()].filter(({ lease }) => lease.cgroup === path);
  }

  #warn(tree: LeasedTree, reason: string): void {
    this.#scope.state.emit({ ...tree.target.subject, type: "problem", reason });
  }
}
