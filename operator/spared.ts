import { endOf, placeOf, type AcpxProcessLease } from "../leases/internal.ts";
import { pidExists } from "../platform/kill.ts";
import type { ProcessSystem } from "../platform/types.ts";

/** A birth is known only roughly as a time of day. */
const CLOCK_MARGIN_MS = 2000;

type HasEnded = (lease: AcpxProcessLease, pid: number) => boolean | undefined;

/** Tells whether a process that one of these leases spared has ended since. It proves nothing for a signal. */
export async function lookForSpared(
  system: ProcessSystem,
  leases: AcpxProcessLease[],
): Promise<HasEnded> {
  const seen = leases.some(({ spared }) => spared)
    ? await Promise.all([system.realm(), system.list()]).catch(() => undefined)
    : undefined;
  return (lease, pid) => {
    if (!seen) return undefined;
    const [realm, table] = seen;
    const place = placeOf(lease, realm);
    if (place !== "here") return place === "earlier boot" ? true : undefined;
    const found = table.at(pid);
    // `/proc` can hide a process such as ssh-agent.
    if (!found) return pidExists(pid) ? undefined : true;
    return system.timeOf(found.birth) > endOf(lease) + CLOCK_MARGIN_MS;
  };
}
