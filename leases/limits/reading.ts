/** An exact measure of one session, from one listing. */
import { hasLeft, readCgroupUsage } from "../../platform/linux/cgroups/index.ts";
import { isEarlier, type ProcessTable } from "../../platform/table.ts";
import type { Cost, LiveProcess, Usage } from "../../platform/types.ts";
import { Cleanup } from "../cleanup/cleanup.ts";
import { costOf, look } from "../cleanup/look.ts";
import type { Observer } from "../proof/observer.ts";
import type { LeasedTree } from "../start/leased-tree.ts";
import type { StateDir } from "../store/state-dir.ts";
import { total } from "./hog.ts";

/** An agent's tree, and those of its terminals. */
export type Group = [LeasedTree, ...LeasedTree[]];

export type Reading = {
  table: ProcessTable;
  /** Parents first. Neither a wrapper nor a kept daemon is among them, since no limit stops those. */
  members: LiveProcess[];
  newest: LiveProcess;
  usages: Map<number, Usage>;
  memoryBytes: number;
  isInCgroup: boolean;
  /** The kernel has refused the session a fork since its last reading. */
  hasRefusedFork: boolean;
  /** The CPU time of the group's first tree, and the memory of all its trees. */
  cost: Cost;
};

/** Undefined if none of its processes can be seen. */
export async function readGroup(
  { state, observer }: { state: StateDir; observer: Observer },
  group: Group,
  hasRefusedFork: boolean,
): Promise<Reading | undefined> {
  const cleanups = group.map(({ target }) => new Cleanup(target, observer.system, state.emit));
  const evidence = await look(observer, cleanups);
  const byTree = cleanups.map(({ verdict, root }) =>
    verdict.members.filter((member) => member !== root).reverse(),
  );
  const members = byTree.flat();
  if (evidence instanceof Error || members.length === 0) return undefined;

  const usages = await observer.system.usage(members);
  const { cgroup = "" } = group[0].lease;
  const inCgroup = cgroup ? readCgroupUsage(cgroup) : undefined;
  const uncounted = inCgroup ? members.filter(({ pid }) => hasLeft(cgroup, pid)) : members;
  const memoryBytes =
    (inCgroup?.memoryBytes ?? 0) + total(uncounted, ({ pid }) => usages.get(pid)?.memoryBytes ?? 0);
  const { cpuMs } = costOf(byTree[0]?.map(({ pid }) => usages.get(pid)) ?? []);
  return {
    ...{ table: evidence.table, members, usages, memoryBytes, hasRefusedFork },
    newest: members.reduce((a, b) => (isEarlier(b.birth, a.birth) ? a : b)),
    isInCgroup: !!inCgroup,
    cost: { cpuMs, peakMemoryBytes: memoryBytes },
  };
}
