/** Chooses the commands to stop when a session is over a limit. Pure functions of one listing. */
import { nameOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { isShell } from "../programs.ts";

/** A session's processes, apart from the agent's own. */
export type Jobs = {
  table: ProcessTable;
  members: ReadonlySet<LiveProcess>;
  /** The agent's own process groups, which say nothing of who belongs together. */
  ownGroups: ReadonlySet<number | undefined>;
};

type Weigh = (process: LiveProcess) => number;

/**
 * The heaviest commands, as many as it takes to shed `excess`, each with its parents first.
 * Undefined if even all of them are not enough.
 */
export function chooseHogs(
  jobs: Jobs,
  weigh: Weigh,
  excess: number,
  { sparesSiblings }: { sparesSiblings: boolean },
): LiveProcess[][] | undefined {
  const left = new Set(jobs.members);
  const hogs: LiveProcess[][] = [];
  for (let shed = 0; shed < excess;) {
    const remaining = { ...jobs, members: left };
    const weightOf = (tops: LiveProcess[]): number => total(below(remaining, tops), weigh);
    const [heaviest] = findCommands(remaining)
      .map((tops) => ({ tops, weight: weightOf(tops) }))
      .sort((a, b) => b.weight - a.weight);
    if (!heaviest) return undefined;

    const isMost = (top: LiveProcess): boolean => weightOf([top]) > heaviest.weight / 2;
    const hog = narrow(remaining, heaviest.tops, sparesSiblings ? isMost : () => false);
    for (const member of hog) left.delete(member);
    shed += total(hog, weigh);
    hogs.push(hog);
  }
  return hogs;
}

/** Tells a process that a bomb has forked since the listing, even once its parent has gone. */
export function likenessTo(
  bomb: LiveProcess[],
  { table, ownGroups }: Jobs,
): (member: LiveProcess) => boolean {
  const lines = new Set(bomb.map(lineOf));
  const groups = new Set(bomb.map(({ groupId }) => groupId).filter((id) => !ownGroups.has(id)));
  return (member) =>
    !table.find(member) && (lines.has(lineOf(member)) || groups.has(member.groupId));
}

/** The top processes of each command. Orphans belong together if they share a group or a command line. */
function findCommands({ table, members, ownGroups }: Jobs): LiveProcess[][] {
  const tops = [...members].filter((member) => {
    const parent = table.parentOf(member);
    return !parent || !members.has(parent);
  });
  const byGroup = Map.groupBy(tops, ({ groupId }) => groupId);
  const sharesGroup = ({ groupId }: LiveProcess): boolean =>
    !ownGroups.has(groupId) && (byGroup.get(groupId)?.length ?? 0) > 1;
  return [...Map.groupBy(tops, (top) => (sharesGroup(top) ? top.groupId : lineOf(top))).values()];
}

/**
 * One shell can have started a dev server as well as the hog, and then the hog goes alone. A shell
 * with nothing else to wait for goes too, or it would run its next command.
 */
function narrow(
  jobs: Jobs,
  tops: LiveProcess[],
  isMost: (top: LiveProcess) => boolean,
): LiveProcess[] {
  const heavy = tops.find(isMost);
  if (!heavy) return below(jobs, tops);
  const whole = below(jobs, [heavy]);
  if (!isShell(nameOf(heavy))) return whole;
  const children = jobs.table.childrenOf(heavy).filter((child) => jobs.members.has(child));
  const inner = narrow(jobs, children, isMost);
  return inner.length < whole.length - 1 ? inner : whole;
}

function below({ table, members }: Jobs, tops: LiveProcess[]): LiveProcess[] {
  return [...table.withDescendants(tops, { has: (entry) => !members.has(entry) })];
}

function lineOf({ name, details }: LiveProcess): string {
  return details?.argv?.join(" ") ?? name;
}

export function total(processes: Iterable<LiveProcess>, weigh: Weigh): number {
  return [...processes].reduce((sum, each) => sum + weigh(each), 0);
}

/** Of two that weigh the same, the later one, which is the further from the agent. */
export function heaviestOf(processes: LiveProcess[], weigh: Weigh): LiveProcess {
  return processes.reduce((a, b) => (weigh(a) > weigh(b) ? a : b));
}
