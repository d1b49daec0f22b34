import { createPacer } from "../../platform/pace.ts";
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
