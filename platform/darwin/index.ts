import { hostname } from "node:os";
import { loadKoffi } from "../koffi.ts";
import { leaveParentGroup, wasOrphaned } from "../posix.ts";
import { isEarlier, ProcessTable } from "../table.ts";
import type { ListQuery, LiveProcess, Platform } from "../types.ts";
import { bindDarwinCalls, type DarwinCalls } from "./calls.ts";
import { contain } from "./container.ts";
import { deliver } from "./deliver.ts";
import { bindKqueue } from "./kqueue.ts";
import { listProcesses, type Listing } from "./list.ts";
import { readBootId } from "./machine.ts";
import { LAUNCHD, readIds, readProcess, readSession } from "./process.ts";
import { withMarks } from "./roster.ts";
import { readUsages } from "./usage.ts";
import { watchExit, watchHangUp } from "./watch.ts";

/** Only for a caller that has seen the self-check pass, and for the self-check. */
export function createDarwinPlatform(standIn: string | undefined): Platform {
  const koffi = loadKoffi();
  const calls = bindDarwinCalls(koffi, standIn);
  const open = bindKqueue(koffi, calls);

  return {
    name: "darwin",
    abilities: { oomScore: false, splitsSharedMemory: true },
    realm: () =>
      Promise.resolve({ machine: hostname(), boot: readBootId(calls), namespace: "darwin" }),
    find: (pid) => Promise.resolve().then(() => find(calls, pid)),
    list: (query = {}) => list(calls, query),
    usage: (processes) => readUsages(calls, processes),
    timeOf: (birth) => Number(birth) / 1000,
    deliver: (target, signal) => Promise.resolve().then(() => deliver(calls, target, signal)),
    watchParent(expectedPid, onDeath) {
      const parentPid = expectedPid ?? process.ppid;
      // launchd never exits.
      const watching = parentPid === LAUNCHD || watchExit(open, parentPid, onDeath);
      return (
        watching &&
        process.ppid === parentPid &&
        (expectedPid !== undefined || !(wasOrphaned() || wasAdoptedByLaunchd(calls)))
      );
    },
    watchHangUp: (fd, onHangUp) => watchHangUp(open, fd, onHangUp),
    contain(command, options) {
      if (!options.inTerminal) leaveParentGroup();
      return contain(calls, open, command, options);
    },
  };
}

function find(calls: DarwinCalls, pid: number): LiveProcess | undefined {
  const entry = pid > 0 ? readProcess(calls, pid) : undefined;
  return entry && { ...entry, sessionId: readSession(calls, pid) };
}

async function list(calls: DarwinCalls, query: ListQuery): Promise<ProcessTable> {
  const { detailsSince, previous } = query;
  const wantsDetails = ({ birth }: LiveProcess): boolean =>
    detailsSince !== undefined && !isEarlier(birth, detailsSince);
  const read = (): Promise<Listing> => listProcesses(calls, wantsDetails, previous);
  const { processes, settled } = await (detailsSince ? withMarks(calls, read) : read());
  return new ProcessTable(processes, process.pid, settled);
}

/** Applications share launchd's session, so that cannot tell their orphans from its children. */
function wasAdoptedByLaunchd(calls: DarwinCalls): boolean {
  if (process.ppid !== LAUNCHD) return false;
  const [own, launchd] = [readIds(calls, process.pid), readIds(calls, LAUNCHD)];
  return own !== undefined && launchd !== undefined && own.parentUniqueId !== launchd.uniqueId;
}
