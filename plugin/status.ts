import type { AcpSessionRow } from "../controller/index.ts";
import { describeEnding, describeMemory, type Ending } from "../leases/internal.ts";
import { COMMAND } from "./names.ts";

/** What `/acp status` says of a session's agent. `ending` is that of its latest lease. */
export function describeAgent(row: AcpSessionRow, ending: Ending | undefined): string {
  const { lease, memoryBytes = 0, processCount, closed } = row;
  if (lease && !processCount)
    return `The agent's processes cannot be found; "${COMMAND} ps" says why.`;
  if (lease) {
    const processes = processCount === 1 ? "1 process" : `${processCount} processes`;
    const state = lease.state === "closing" ? "being stopped" : "running";
    return `The agent is ${state}, with ${describeMemory(memoryBytes)} of memory in ${processes}.`;
  }
  const why = ending ? `: ${describeEnding(ending)}` : "";
  return `The agent is not running${why}.${closed ? "" : " The next message starts it again."}`;
}
