import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { basename } from "node:path";
import { errorCode } from "../errors.ts";
import type { LiveProcess, ProcessDetails, ProcessIdentity } from "../types.ts";

export const TICK_MS = 10;

/** `ulimit -Sm 4242424242`. Linux ignores the limit on resident memory, and shows it to anyone. */
export const KEEP_LIMIT = String(4242424242 * 1024);

const PF_EXITING = 0x4;
const GONE_OR_HIDDEN = new Set(["ENOENT", "ESRCH", "EACCES", "EPERM"]);

/** A `/proc` mounted for another pid namespace would name the wrong processes. */
export function assertOwnProc(): void {
  if (readlinkSync("/proc/self") !== String(process.pid)) {
    throw new Error("/proc belongs to another pid namespace");
  }
}

export function everyPid(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

export function readProcess(pid: number): LiveProcess | undefined {
  const entry = readStat(pid);
  return entry?.zombie ? undefined : entry?.process;
}

export type Stat = {
  process: LiveProcess;
  zombie: boolean;
  cpuTicks: number;
  childTicks: number;
  threadCount: number;
};

export function readStat(pid: number): Stat | undefined {
  const stat = read(pid, "stat");
  if (!stat) return undefined;

  // The name can hold any character, brackets and spaces included.
  const nameEnd = stat.lastIndexOf(")");
  const fields = stat.slice(nameEnd + 2).split(" ", 20);
  const [state, parentPid, groupId, sessionId, , , flags] = fields;
  const [threads, , birth] = fields.slice(17);
  if (birth === undefined) throw new Error(`/proc/${pid}/stat was cut short`);

  return {
    // A process whose main thread has ended reads as a zombie while its other threads run on.
    zombie: state === "X" || (state === "Z" && Number(threads) <= 1),
    cpuTicks: Number(fields[11]) + Number(fields[12]),
    childTicks: Number(fields[13]) + Number(fields[14]),
    threadCount: Number(threads),
    process: {
      pid,
      birth,
      parentPid: Number(parentPid),
      groupId: Number(groupId),
      sessionId: Number(sessionId),
      name: stat.slice(stat.indexOf("(") + 1, nameEnd),
      stopped: state === "T",
      exiting: (Number(flags) & PF_EXITING) !== 0,
    },
  };
}

/** Undefined if the process ended meanwhile: what was read may then be its successor's. */
export function withDetails({ pid, birth }: LiveProcess): LiveProcess | undefined {
  const limits = read(pid, "limits");
  const details: ProcessDetails = {
    mark: limits?.match(/^Max file locks +(\d+)/m)?.[1],
    hasKeepLimit: limits?.match(/^Max resident set +(\d+)/m)?.[1] === KEEP_LIMIT,
    environment: read(pid, "environ")?.split("\0").slice(0, -1),
    argv: read(pid, "cmdline")?.split("\0").slice(0, -1),
    executable: read(pid, "exe", readlinkSync)?.replace(/ \(deleted\)$/, ""),
  };
  const current = readProcess(pid);
  return current?.birth === birth ? { ...current, details } : undefined;
}

export function readThisThread(): ProcessIdentity | undefined {
  const link = read("thread-self", "", readlinkSync);
  const thread = link === undefined ? undefined : readProcess(Number(basename(link)));
  return thread && { pid: thread.pid, birth: thread.birth };
}

/** A kernel can be built without these files. */
export function listsChildren(): boolean {
  return existsSync("/proc/thread-self/children");
}

/** Each thread has children of its own. Hidden processes and zombies are among them. */
export function readChildren(
  pid: number,
  threads: (number | string)[] = readThreads(pid),
): number[] {
  return threads.flatMap(
    (thread) => read(pid, `task/${thread}/children`)?.match(/\d+/g)?.map(Number) ?? [],
  );
}

/** All that is below a wrapper, whose main thread alone spawns and adopts. */
export function* walkBelow(wrapperPid: number): Generator<number> {
  const found = new Set(readChildren(wrapperPid, [wrapperPid]));
  for (const pid of found) {
    yield pid;
    for (const child of readChildren(pid)) found.add(child);
  }
}

function readThreads(pid: number): string[] {
  return read(pid, "task", (path) => readdirSync(path).join())?.split(",") ?? [];
}

export function readResidentPages(pid: number): number {
  return Number(read(pid, "statm")?.split(" ")[1] ?? 0);
}

/** The sizes on a file's `Name: 12 kB` lines. */
export function readBytes(pid: number, file: string, names: string[]): (number | undefined)[] {
  const text = read(pid, file);
  return names.map((name) => {
    const kibibytes = text?.match(new RegExp(`^${name}:\\s+(\\d+)`, "m"))?.[1];
    return kibibytes === undefined ? undefined : Number(kibibytes) * 1024;
  });
}

/** Undefined if the process is gone, or the file is not ours to see. */
export function read(
  pid: number | string,
  file: string,
  reader: (path: string) => string = (path) => readFileSync(path, "utf8"),
): string | undefined {
  try {
    return reader(file ? `/proc/${pid}/${file}` : `/proc/${pid}`);
  } catch (error) {
    if (GONE_OR_HIDDEN.has(errorCode(error) ?? "")) return undefined;
    throw error;
  }
}
