/** What a host can see of the work that its trees are doing. */
import { setTimeout } from "node:timers/promises";
import type { LiveProcess } from "../platform/types.ts";
import { Cleanup } from "./cleanup/cleanup.ts";
import { look } from "./cleanup/look.ts";
import type { LeaseHost } from "./host.ts";
import { inspect, type ProcessStatus } from "./inspect.ts";
import type { LeasedTree } from "./start/leased-tree.ts";

/** Of one core. An agent that only waits uses one or two hundredths. */
const LEAST_SHARE = 0.08;
/** CPU time is counted in ticks of up to 16 ms, so a shorter look would tell nothing. */
const SHORTEST_WATCH_MS = 250;

/** The processes below the trees' wrappers, parents first. Those that are spared are left out. */
export async function findMembers(host: LeaseHost, trees: LeasedTree[]): Promise<LiveProcess[]> {
  const { observer, state } = host;
  const cleanups = trees.map(({ target }) => new Cleanup(target, observer.system, state.emit));
  await look(observer, cleanups);
  return cleanups.flatMap(({ verdict, root }) =>
    verdict.members.filter((member) => member !== root).reverse(),
  );
}

/** Watches trees for a moment. False if that cannot be told. */
export async function usesCpu(host: LeaseHost, trees: LeasedTree[], watchMs = 0): Promise<boolean> {
  const targets = trees.map(({ target }) => target);
  const measure = async (): Promise<ProcessStatus[]> =>
    (await inspect(host, targets))
      .flatMap(({ processes }) => processes)
      .filter(({ sparedBecause }) => !sparedBecause);
  try {
    const before = await measure();
    const start = performance.now();
    await setTimeout(Math.max(SHORTEST_WATCH_MS, watchMs));
    const after = await measure();
    // A build is many short processes. Where those that ended are not counted, a new one has to tell.
    const isNew = ({ pid, childCpuMs }: ProcessStatus): boolean =>
      childCpuMs === undefined && !before.some((known) => known.pid === pid);
    const share = (totalOf(after) - totalOf(before)) / (performance.now() - start);
    return share >= LEAST_SHARE || after.some(isNew);
  } catch {
    return false;
  }
}

function totalOf(processes: ProcessStatus[]): number {
  return processes.reduce((sum, { cpuMs = 0, childCpuMs = 0 }) => sum + cpuMs + childCpuMs, 0);
}
