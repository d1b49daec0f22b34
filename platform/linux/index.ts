import { readFileSync } from "node:fs";
import { constants, uptime } from "node:os";
import { bindHangUpWatch } from "../hang-up.ts";
import { loadKoffi } from "../koffi.ts";
import { leaveParentGroup, wasOrphaned } from "../posix.ts";
import type { Delivery, LiveProcess, Platform, ProcessIdentity } from "../types.ts";
import { bindLinuxCalls, type LinuxCalls } from "./calls.ts";
import { contain } from "./container.ts";
import { deliverAtDeath } from "./death-signal.ts";
import { findGaps } from "./gaps.ts";
import { isStillChild } from "./hidden.ts";
import { findIgnoredSignals, takeInherited } from "./inherited.ts";
import { listProcesses } from "./list.ts";
import { createMeter } from "./meter.ts";
import { resetOomScore, shedOomScore } from "./oom.ts";
import { assertOwnProc, listsChildren, readProcess, readThisThread, TICK_MS } from "./proc.ts";
import { readLinuxRealm } from "./realm.ts";
import { shareListings } from "./share.ts";
import { findPorts } from "./sockets.ts";
import { survey } from "./survey.ts";
import { readUsage } from "./usage.ts";

/** Throws where `/proc`, the addon or pidfds are missing. */
export function createLinuxPlatform(): Platform {
  assertOwnProc();
  const koffi = loadKoffi();
  const calls = bindLinuxCalls(koffi);

  return {
    name: "linux",
    abilities: { oomScore: true, splitsSharedMemory: true },
    survey,
    realm: () => Promise.resolve(readLinuxRealm("linux")),
    find: (pid) => Promise.resolve(pid).then(readProcess),
    list: shareListings((query) => listProcesses(calls, query)),
    usage: readUsage,
    findPorts,
    createMeter: listsChildren() ? () => createMeter(calls.pageBytes()) : undefined,
    gaps: (hostPid) => findGaps(calls, hostPid),
    thisThread: readThisThread,
    timeOf: (birth) => Date.now() - uptime() * 1000 + Number(birth) * TICK_MS,
    deliver: (target, signal) => Promise.resolve().then(() => deliver(calls, target, signal)),
    deliverAtDeath: (signal) => deliverAtDeath(constants.signals[signal]),
    resetOomScore,
    shedOomScore,
    findIgnoredSignals,
    takeInherited,
    newUuid: () => readFileSync("/proc/sys/kernel/random/uuid", "utf8").trim(),
    watchParent(expectedPid, onDeath) {
      const parentPid = expectedPid ?? process.ppid;
      // A parent outside this pid namespace has no pid here, and cannot be watched.
      if (parentPid === 0) return true;
      const watching = calls.onExit(parentPid, onDeath);
      return (
        watching && process.ppid === parentPid && (expectedPid !== undefined || !wasOrphaned())
      );
    },
    watchHangUp: bindHangUpWatch(koffi),
    contain(command, options) {
      if (!options.inTerminal) leaveParentGroup();
      return Promise.resolve().then(() => contain(calls, command, options));
    },
  };
}

/** Opens first and verifies second: a pidfd stays with its process, whoever gets the pid next. */
function deliver(
  calls: LinuxCalls,
  target: ProcessIdentity | LiveProcess,
  signal: NodeJS.Signals,
): Delivery {
  const pidfd = calls.openPidfd(target.pid);
  if (pidfd === undefined) return "gone";
  try {
    const isSame =
      "hidden" in target ? isStillChild(target) : readProcess(target.pid)?.birth === target.birth;
    return isSame ? calls.signalPidfd(pidfd, constants.signals[signal]) : "gone";
  } finally {
    calls.closePidfd(pidfd);
  }
}
