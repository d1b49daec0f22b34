import type { AcpSessionRow } from "../controller/index.ts";
import { describeEnding, describeMemory, type StateDir } from "../leases/internal.ts";
import { COMMAND } from "./names.ts";

/** What `/acp status` says of a session's agent. */
export async function describeAgent(row: AcpSessionRow, { leases }: StateDir): Promise<string> {
  const { lease, memoryBytes = 0, processCount, closed } = row;
  if (lease && !processCount)
    return `The agent's processes cannot be found; "${COMMAND} ps" says why.`;
  if (lease) {
    const processes = processCount === 1 ? "1 process" : `${processCount} processes`;
    const state = lease.state === "closing" ? "being stopped" : "running";
    return `The agent is ${state}, with ${describeMemory(memoryBytes)} of memory in ${processes}.`;
  }
  const last = row.leaseId === undefined ? undefined : leases.find(row.leaseId);
  const why = last?.ending ? `: ${describeEnding(last.ending)}` : "";
  // Its terminals have leases of their own.
  const stopped = (last ? await leases.all() : [])
    .filter(
      ({ sessionKey, startedAt }) =>
        sessionKey === row.sessionKey && startedAt >= (last?.startedAt ?? 0),
    )
    .flatMap((each) => each.stopped ?? []);
  const names = [...new Set(stopped.map(({ name }) => JSON.stringify(name)))].join(", ");
  const withIt = names && ` Stopped with it: ${names}.`;
  return `The agent is not running${why}.${withIt}${closed ? "" : " The next message starts it again."}`;
}
