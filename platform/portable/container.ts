import { nextPoll } from "../pace.ts";
import { variableOf } from "../table.ts";
import type { Command, Container, ContainOptions, LiveProcess } from "../types.ts";
import { startMarked, TREE_VARIABLE } from "./adapter.ts";
import type { PsReader } from "./ps.ts";

/**
 * With no subreaper, orphans leave the family. Members are the adapter's group, whatever inherited
 * a marker from it, whatever was a member before, and the descendants of all three.
 */
export async function contain(
  list: PsReader["list"],
  command: Command,
  { inTerminal }: ContainOptions,
): Promise<Container> {
  const {
    pid: adapterPid,
    adapter,
    marker,
    exited,
    wasCollected,
  } = await startMarked(command, inTerminal);
  let members: LiveProcess[] = [];
  let groupLives = true;

  return {
    adapterPid,
    adapter,
    groupId: inTerminal ? undefined : adapterPid,
    exited,
    isEmpty: () => false,
    async list() {
      const adapterWasReaped = wasCollected();
      const table = await list({ detailsSince: "0" });
      const group = table.all.filter(({ groupId }) => groupId === adapterPid);
      // Once the group has been empty, its id may go to a stranger.
      if (group.length === 0 || (adapterWasReaped && table.at(adapterPid))) groupLives = false;

      const tops = [
        ...(wasCollected() ? [] : table.all.filter(({ pid }) => pid === adapterPid)),
        ...(groupLives ? group : []),
        ...table.all.filter((entry) => variableOf(entry, TREE_VARIABLE) === marker),
        ...members.flatMap((member) => table.find(member) ?? []),
      ];
      members = [...table.withDescendants(tops)];
      return { table, members };
    },
    changed: nextPoll,
  };
}
