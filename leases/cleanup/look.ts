import { createPacer } from "../../platform/pace.ts";
import type { Cost, ProcessSystem, Usage } from "../../platform/types.ts";
import type { Evidence } from "../proof/evidence.ts";
import { earliest, type Observer, type Query } from "../proof/observer.ts";
import type { Cleanup } from "./cleanup.ts";

/** Gives every clean-up a fresh verdict, from one listing. */
export async function look(
  observer: Observer,
  cleanups: Cleanup[],
  known: Pick<Query, "previous" | "leases"> = {},
): Promise<Evidence | Error> {
  const detailsSince = earliest(cleanups.map(({ target }) => target.bornSince));
  const evidence = await observer.observe({ detailsSince, ...known });
  const pace = createPacer();
  for (const cleanup of cleanups) {
    cleanup.judge(evidence);
    await pace();
  }
  return evidence;
}

/** Notes what each lease's tree has used, since a wrapper that is killed cannot say. Never rejects. */
export async function measure(system: ProcessSystem, cleanups: Cleanup[]): Promise<void> {
  const leased = cleanups.filter(
    ({ target, verdict }) => target.lease && verdict.answer === "ours",
  );
  if (leased.length === 0) return;
  const members = leased.flatMap(({ verdict }) => verdict.members);
  const usages = await system.usage(members).catch(() => undefined);
  for (const cleanup of leased) {
    const { verdict, root } = cleanup;
    const [wrapper, ...others] = [root, ...verdict.members.filter((each) => each !== root)].map(
      (member) => member && usages?.get(member.pid),
    );
    cleanup.cost = costOf([...others, { childCpuMs: wrapper?.childCpuMs }]);
  }
}

/** Of processes that are running, with their children that have ended. */
export function costOf(usages: (Partial<Usage> | undefined)[]): Required<Cost> {
  const total = (field: keyof Usage): number =>
    usages.reduce((sum, usage) => sum + (usage?.[field] ?? 0), 0);
  return { cpuMs: total("cpuMs") + total("childCpuMs"), peakMemoryBytes: total("memoryBytes") };
}
