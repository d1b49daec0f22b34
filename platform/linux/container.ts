import { Alarm } from "../alarm.ts";
import { errorCode } from "../errors.ts";
import { isEarlier } from "../table.ts";
import type { Command, Container, ExitStatus, LiveProcess } from "../types.ts";
import type { LinuxCalls } from "./calls.ts";
import { listOwnTree } from "./list.ts";
import { withOomScore } from "./oom.ts";
import { readStat, withDetails } from "./proc.ts";

/**
 * As a subreaper, this process adopts every orphan of the adapter's tree, so descent finds them all.
 * It spawns and waits without libuv, which would compete for exit statuses and misreport some.
 */
export function contain(
  calls: LinuxCalls,
  command: Command,
  mark: string | undefined,
  oomScoreAdj: number | undefined,
): Container {
  const exited = Promise.withResolvers<ExitStatus>();
  const change = new Alarm();

  /** True when no child is left. */
  function reap(): boolean {
    for (;;) {
      const child = calls.reapChild();
      if (typeof child === "string") return child === "childless";
      if (child.pid === adapterPid) exited.resolve(child.status);
      change.ring();
    }
  }

  // After `helper & exec acpx-wrapper`, this process has children that the adapter never started,
  // and will adopt their orphans too. Only a mark tells those from the adapter's.
  const hasStrangers = calls.reapChild() !== "childless";
  if (hasStrangers) mark ??= process.hrtime.bigint().toString();

  calls.becomeSubreaper();
  if (mark !== undefined) calls.setMark(mark);
  calls.dropKeepLimit();
  process.on("SIGCHLD", reap);
  const adapterPid = withOomScore(oomScoreAdj, () => spawn(calls, command));
  const adapterBirth = (hasStrangers && readStat(adapterPid)?.process.birth) || "0";
  calls.onExit(adapterPid, reap);

  function isAdapters(child: LiveProcess, ownSession: number | undefined): boolean {
    if (child.sessionId === adapterPid) return true;
    // Inside another wrapper's tree, the strangers have that lease's mark too.
    if (child.sessionId === ownSession || isEarlier(child.birth, adapterBirth)) return false;
    return withDetails(child)?.details?.mark === mark;
  }

  return {
    adapterPid,
    groupId: adapterPid,
    exited: exited.promise,
    countsMembers: !hasStrangers,
    isEmpty: reap,
    async list() {
      const table = await listOwnTree(calls);
      const ownSession = table.at(process.pid)?.sessionId;
      const children = table.all.filter(
        (child) =>
          child.parentPid === process.pid && (!hasStrangers || isAdapters(child, ownSession)),
      );
      const members = [...table.withDescendants(children)].map((member) =>
        member.groupId === adapterPid ? member : (withDetails(member) ?? member),
      );
      return { table, members };
    },
    changed: (timeoutMs) => change.wait(timeoutMs),
  };
}

function spawn(calls: LinuxCalls, command: Command): number {
  try {
    return calls.spawn(command);
  } catch (error) {
    if (errorCode(error) !== "ENOEXEC") throw error;
    // As with `execvp`, an executable file with no `#!` line is a shell script.
    return calls.spawn(["/bin/sh", "-c", 'exec "$0" "$@"', ...command]);
  }
}
