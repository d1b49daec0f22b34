import { hostname } from "node:os";
import { loadKoffi } from "../koffi.ts";
import { isEarlier } from "../table.ts";
import type { Delivery, LiveProcess, Platform, ProcessIdentity, Usage } from "../types.ts";
import { bindWindowsCalls, SELF, type WindowsCalls } from "./calls.ts";
import { contain } from "./container.ts";
import { ACCESS, birthOf, exitCodeOf, openProcess, whenExited, withProcess } from "./handle.ts";
import { watchHangUp } from "./hang-up.ts";
import { listProcesses } from "./list.ts";
import { readSnapshot, STEPS_PER_MS } from "./snapshot.ts";

/** Births count 100 ns steps from the year 1601. */
const UNIX_EPOCH_MS = 11_644_473_600_000;
/** What Node's own `kill` leaves as the exit code. */
const TERMINATED = 1;

/** Throws where the addon cannot load. */
export function createWindowsPlatform(): Platform {
  if (process.arch === "ia32") throw new Error("this Node is a 32-bit one");
  const calls = bindWindowsCalls(loadKoffi());
  const machine = hostname();

  return {
    name: "windows",
    abilities: { oomScore: false, splitsSharedMemory: true },
    // Births are calendar times, which no later boot repeats.
    realm: () => Promise.resolve({ machine, boot: machine, namespace: "windows" }),
    find: async (pid) => (await listProcesses(calls)).at(pid) ?? findThread(calls, pid),
    thisThread() {
      const thread = findThread(calls, calls.GetCurrentThreadId());
      return thread && { pid: thread.pid, birth: thread.birth };
    },
    list: (query) => listProcesses(calls, query),
    usage: (processes) => Promise.resolve().then(() => readUsage(calls, processes)),
    timeOf: (birth) => Number(BigInt(birth) / STEPS_PER_MS) - UNIX_EPOCH_MS,
    deliver: (target) => Promise.resolve().then(() => terminate(calls, target)),
    watchParent: (expectedPid, onDeath) =>
      process.ppid === (expectedPid ?? process.ppid) && watchParent(calls, onDeath),
    watchHangUp: (fd, onHangUp) => watchHangUp(calls, fd, onHangUp),
    contain: (command, { limits }) => Promise.resolve().then(() => contain(calls, command, limits)),
  };
}

/** Threads take their ids from the same pool as processes. */
function findThread(calls: WindowsCalls, id: number): LiveProcess | undefined {
  for (const entry of readSnapshot(calls).values()) {
    const thread = entry.threads().find(({ pid }) => pid === id);
    if (thread) return { ...entry.process, ...thread };
  }
  return undefined;
}

function readUsage(calls: WindowsCalls, processes: readonly ProcessIdentity[]): Map<number, Usage> {
  const snapshot = readSnapshot(calls);
  return new Map(
    processes.flatMap(({ pid, birth }) => {
      const entry = snapshot.get(pid);
      return entry?.process.birth === birth ? [[pid, entry.usage]] : [];
    }),
  );
}

/** Windows has no other signal. The handle stays with its process, whoever gets the pid next. */
function terminate(calls: WindowsCalls, { pid, birth }: ProcessIdentity): Delivery {
  return withProcess(calls, pid, ACCESS.query | ACCESS.terminate, (handle) => {
    if (birthOf(calls, handle) !== birth) return "gone";
    if (calls.TerminateProcess(handle, TERMINATED)) return "sent";
    // A process that is already on its way out cannot be terminated again.
    return exitCodeOf(calls, handle) === undefined ? "denied" : "gone";
  });
}

function watchParent(calls: WindowsCalls, onDeath: () => void): boolean {
  const parent = openProcess(calls, process.ppid, ACCESS.query | ACCESS.wait);
  if (parent === "gone") return false;
  if (parent === "denied") {
    throw new Error("the parent process cannot be watched. Run both as the same user.");
  }
  // A parent's pid is never updated, so by now it may be a younger stranger's.
  const isStranger = isEarlier(birthOf(calls, SELF), birthOf(calls, parent)) && !cameFirst(calls);
  if (isStranger || exitCodeOf(calls, parent) !== undefined) return false;
  void whenExited(calls, parent).then(onDeath);
  return true;
}

/** After the clock is set back a true parent looks younger too, but is still listed first. */
function cameFirst(calls: WindowsCalls): boolean {
  const pids = [...readSnapshot(calls).keys()];
  return pids.slice(0, pids.indexOf(process.pid)).includes(process.ppid);
}
