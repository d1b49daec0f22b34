/** On one Mac, the portable back end counts births in seconds, and this one in microseconds. */
import type { ProcessTable } from "../table.ts";
import type { ProcessIdentity, Realm } from "../types.ts";

const MICROSECONDS = 1_000_000n;

/** Whether `refineBirth` can bring the births of one realm into the other. */
export function isCoarser(realm: Realm, than: Realm): boolean {
  return realm.boot === than.boot && realm.namespace === "portable" && than.namespace === "darwin";
}

/** The exact birth of the process that `ps` would take this for, or else the start of that second. */
export function refineBirth({ pid, birth }: ProcessIdentity, table: ProcessTable): string {
  const exact = table.at(pid)?.birth;
  const isSame = exact !== undefined && BigInt(exact) / MICROSECONDS === BigInt(birth);
  return isSame ? exact : String(BigInt(birth) * MICROSECONDS);
}
