import { Alarm } from "../alarm.ts";
import { startMarked, TREE_VARIABLE } from "../portable/adapter.ts";
import { ProcessTable, variableOf } from "../table.ts";
import type { Command, Container, ContainOptions, LiveProcess } from "../types.ts";
import type { DarwinCalls } from "./calls.ts";
import { Family, type Evidence } from "./family.ts";
import type { OpenKqueue } from "./kqueue.ts";
import { listProcesses } from "./list.ts";
import { wakePromptly } from "./priority.ts";
import { oldestFirst, readIds, type DarwinProcess } from "./process.ts";
import { createRoster } from "./roster.ts";

const DOUBT_MS = 25;

/**
 * Darwin has no subreaper, so orphans go to launchd. Members are the processes that were followed
 * from the adapter's forks, those with its marker or in its session, and all that descends from them.
 */
export async function contain(
  calls: DarwinCalls,
  open: OpenKqueue,
  command: Command,
  { mark, inTerminal }: ContainOptions,
): Promise<Container> {
  const wrapper = readIds(calls, process.pid)?.uniqueId;
  if (wrapper === undefined) throw calls.failure("proc_pidinfo");
  const change = new Alarm();
  let saveRoster: ((evidence: Evidence) => void) | undefined = undefined;
  const family: Family = new Family(calls, open, {
    onGrowth: () => saveRoster?.(family.evidence),
    onLoss() {
      if (family.ids.size === 0) saveRoster?.(family.evidence);
      change.ring();
    },
  });

  const { pid, adapter, marker, exited, wasCollected } = await startMarked(command, inTerminal);
  wakePromptly(calls);
  if (mark !== undefined) saveRoster = createRoster(calls, { wrapper, mark, marker });
  // Node collects no child before the event loop turns, so the pid is still the adapter's.
  family.add([{ pid, ...readIds(calls, pid) }]);

  /** Whether the session has been seen since the adapter's pid was set free. */
  let sessionWasSeen = false;
  /** Whether an exit that matters may go unreported. */
  let isInDoubt = false;

  function findMembers(table: ProcessTable, ownsSession: boolean): DarwinProcess[] {
    const members = new Set<LiveProcess | undefined>();
    return oldestFirst<DarwinProcess>(table.all).filter((entry) => {
      const leader = table.at(entry.sessionId ?? 0);
      const isMember =
        family.includes(entry) ||
        variableOf(entry, TREE_VARIABLE) === marker ||
        members.has(table.parentOf(entry)) ||
        // A session holds only the descendants of its leader.
        (members.has(leader) && !leader?.startedBySystem) ||
        (ownsSession && entry.sessionId === pid);
      if (isMember) members.add(entry);
      return isMember;
    });
  }

  return {
    adapterPid: pid,
    adapter,
    groupId: inTerminal ? undefined : pid,
    exited,
    isEmpty: () => false,
    async list() {
      const pidIsFree = wasCollected();
      const isYounger = ({ uniqueId = Infinity }: DarwinProcess): boolean => uniqueId > wrapper;
      const { processes, settled } = await listProcesses(calls, isYounger);
      family.catchUp();
      const missedOne = [...family.watched.keys()].some(
        (watched) => !processes.some((entry) => entry.pid === watched),
      );
      const table = new ProcessTable(processes, process.pid, settled && !missedOne);

      // The session's id may go to a stranger once it is empty, and from then on it proves nothing.
      const members = findMembers(table, !pidIsFree || (!sessionWasSeen && !table.at(pid)));
      sessionWasSeen ||= pidIsFree && table.settled;
      const foreign = table.withDescendants(members.filter((entry) => entry.startedBySystem));
      family.add(members.filter((entry) => !foreign.has(entry)));
      isInDoubt = !table.settled || members.some((member) => !family.watched.has(member.pid));
      return { table, members };
    },
    changed: (timeoutMs) => change.wait(isInDoubt ? Math.min(timeoutMs, DOUBT_MS) : timeoutMs),
  };
}
