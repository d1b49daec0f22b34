import { errorMessage } from "../../platform/errors.ts";
import { emptyScopeOf, isCgroupOf, removeCgroup } from "../../platform/linux/cgroups/index.ts";
import { subjectOf, type Emit } from "../events.ts";
import type { AcpxProcessLease } from "../store/lease.ts";

/**
 * Removes the cgroup that a dead host made for a lease. Only a caller that runs where the host did
 * takes kept daemons in. Never rejects.
 */
export async function removeLeftover(
  lease: AcpxProcessLease,
  emit: Emit,
  { isBesideHost }: { isBesideHost: boolean },
): Promise<void> {
  const { leaseId, cgroup } = lease;
  if (cgroup === undefined || !isCgroupOf(leaseId, cgroup)) return;
  try {
    await removeCgroup(cgroup);
    if (isBesideHost) emptyScopeOf(cgroup);
  } catch (error) {
    const reason = `its cgroup could not be removed: ${errorMessage(error)}`;
    emit({ ...subjectOf(lease), type: "problem", reason });
  }
}
