import { Alarm } from "../alarm.ts";
import { closeDescriptor } from "../descriptors.ts";
import { errorCode } from "../errors.ts";
import { isEarlier } from "../table.ts";
import type {
  Command,
  Container,
  ContainOptions,
  ExitStatus,
  LiveProcess,
  OwnChild,
} from "../types.ts";
import type { LinuxCalls, SpawnOptions } from "./calls.ts";
import { withCgroup } from "./cgroups/enter.ts";
import { findInheritedDescriptors, readIpcVariables, rememberOutput } from "./inherited.ts";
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
  { mark, oomScoreAdj, cgroup, inTerminal, descriptors: wanted = [], ...forSpawn }: ContainOptions,
): Container {
  const adapter: OwnChild = { exitCode: null, signalCode: null };
  const exited = Promise.withResolvers<ExitStatus>();
  const change = new Alarm();
  let peakBytes = 0;
  const cost = { cpuMs: 0, peakMemoryBytes: 0 };

  /** True when no child is left. */
  function reap(): boolean {
    for (;;) {
      const child = calls.reapChild();
      if (typeof child === "string") return child === "childless";
      cost.cpuMs += child.cpuMs;
      cost.peakMemoryBytes = Math.max(cost.peakMemoryBytes, child.peakBytes);
      if (child.pid === adapter.pid) {
        adapter.pid = undefined;
        peakBytes = child.peakBytes;
        exited.resolve(child.status);
      }
      change.ring();
    }
  }

  // After `helper & exec acpx-wrapper`, this process has children that the adapter never started,
  // and will adopt their orphans too. Only a mark tells those from the adapter's.
  const hasStrangers = calls.reapChild() !== "childless";
  if (hasStrangers && (inTerminal || !mark)) mark = process.hrtime.bigint().toString();

  calls.becomeSubreaper();
  if (mark !== undefined) calls.setMark(mark);
  calls.dropKeepLimit();
  process.on("SIGCHLD", reap);
  const descriptors = wanted === "inherited" ? findInheritedDescriptors() : wanted;
  if (process.channel) Object.assign(process.env, readIpcVariables());
  const options = { ...forSpawn, inNewSession: !inTerminal, descriptors };
  const { adapterPid, isInCgroup } = withCgroup(cgroup, (isInCgroup) => ({
    adapterPid: withOomScore(oomScoreAdj, () => spawn(calls, command, options)),
    isInCgroup,
  }));
  adapter.pid = adapterPid;
  // Node closes its channel, later, and must not find that number given to another file.
  const channel = process.channel && Number(process.env.NODE_CHANNEL_FD);
  if (channel !== undefined) process.disconnect();
  descriptors.filter((fd) => fd !== channel).forEach(closeDescriptor);
  const writesOutput = rememberOutput();
  const adapterBirth = (hasStrangers && readStat(adapterPid)?.process.birth) || "0";
  calls.onExit(adapterPid, reap);

  function isAdapters(child: LiveProcess, ownSession: number | undefined): boolean {
    if (child.pid === adapter.pid || child.sessionId === adapterPid) return true;
    // Inside another wrapper's tree, the strangers have that lease's mark too.
    if (child.sessionId === ownSession && !inTerminal) return false;
    if (isEarlier(child.birth, adapterBirth)) return false;
    return withDetails(child)?.details?.mark === mark;
  }

  return {
    adapterPid,
    adapter,
    groupId: inTerminal ? undefined : adapterPid,
    exited: exited.promise,
    countsMembers: !hasStrangers,
    isInCgroup,
    peakBytes: () => peakBytes,
    cost: () => cost,
    isEmpty: reap,
    writesOutput: ({ pid }) => writesOutput(pid),
    async list() {
      const table = await listOwnTree(calls);
      const ownSession = table.at(process.pid)?.sessionId;
      const children = table.all.filter(
        (child) =>
          child.parentPid === process.pid && (!hasStrangers || isAdapters(child, ownSession)),
      );
      const members = [...table.withDescendants(children)].map(
        (member) => withDetails(member) ?? member,
      );
      return { table, members };
    },
    changed: (timeoutMs) => change.wait(timeoutMs),
  };
}

function spawn(calls: LinuxCalls, command: Command, options: SpawnOptions): number {
  try {
    return calls.spawn(command, options);
  } catch (error) {
    if (errorCode(error) !== "ENOEXEC") throw error;
    // As with `execvp`, an executable file with no `#!` line is a shell script.
    return calls.spawn(["/bin/sh", "-c", 'exec "$0" "$@"', ...command], options);
  }
}
