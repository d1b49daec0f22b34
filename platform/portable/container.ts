import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { constants } from "node:os";
import { nextPoll } from "../pace.ts";
import { variableOf } from "../table.ts";
import type { Command, Container, ExitStatus, LiveProcess } from "../types.ts";
import type { PsReader } from "./ps.ts";

/** Not the lease id, which a wrapper nested inside a session shares with the whole session. */
const TREE_VARIABLE = "ACPX_WRAPPER_TREE";

/**
 * With no subreaper, orphans leave the family. Members are the adapter's group, whatever inherited
 * a marker from it, whatever was a member before, and the descendants of all three.
 */
export async function contain(list: PsReader["list"], command: Command): Promise<Container> {
  const marker = randomUUID();
  const adapter = spawn(command[0], command.slice(1), {
    stdio: "inherit",
    detached: true,
    env: { ...process.env, [TREE_VARIABLE]: marker },
  });
  const exited = new Promise<ExitStatus>((resolve) => {
    adapter.once("exit", (code, signal) => {
      resolve(signal ? { signal: constants.signals[signal] } : { code: code ?? 0 });
    });
  });
  await once(adapter, "spawn");

  const adapterPid = Number(adapter.pid);
  let members: LiveProcess[] = [];
  let groupLives = true;

  return {
    adapterPid,
    groupId: adapterPid,
    exited,
    isEmpty: () => false,
    async list() {
      const adapterWasReaped = (adapter.exitCode ?? adapter.signalCode) !== null;
      const table = await list({ detailsSince: "0" });
      const group = table.all.filter(({ groupId }) => groupId === adapterPid);
      // Once the group has been empty, its id may go to a stranger.
      if (group.length === 0 || (adapterWasReaped && table.at(adapterPid))) groupLives = false;

      const tops = [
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
