import type { LiveProcess, ProcessIdentity } from "./process.ts";
import type { ProcessTable } from "./table.ts";

export type * from "./process.ts";

/** Where pids and births have a meaning. */
export type Realm = { machine: string; boot: string; namespace: string };

export type ListQuery = {
  /** Read the details of processes born at this time or later. */
  detailsSince?: string;
  /** An earlier answer to the same query, whose details need not be read again. */
  previous?: ProcessTable;
};

export type Delivery = "sent" | "gone" | "denied";

export type ExitStatus = { code: number } | { signal: number };

export type Usage = {
  residentBytes: number;
  /** Fit for summing: where the back end can tell, a shared page is not counted in full for each. */
  memoryBytes: number;
  /** The process's own, in user and kernel mode. */
  cpuMs: number;
  /** That of its children which have ended, where the back end can tell. */
  childCpuMs?: number;
};

/**
 * By root pid, the resident bytes of all that is below each wrapper, without the roots that are
 * gone. Shared pages count in full for each process, so it is a cheap upper bound on `usage`.
 */
export type Meter = (roots: readonly ProcessIdentity[]) => Promise<Map<number, number>>;

/** Something about this machine that weakens containment. */
export type Gap = { problem: string; remedy: string };

/** Facts about this machine's processes. A method that cannot tell rejects; it never guesses. */
export interface ProcessSystem {
  realm(): Promise<Realm>;
  find(pid: number): Promise<LiveProcess | undefined>;
  list(query?: ListQuery): Promise<ProcessTable>;
  /** A birth as Unix milliseconds. It moves with the clock, so it never proves an identity. */
  timeOf(birth: string): number;
  /** Signals the process only if it still has that birth. For `sendSignal` alone. */
  deliver(target: ProcessIdentity | LiveProcess, signal: NodeJS.Signals): Promise<Delivery>;
}

export interface Platform extends ProcessSystem {
  readonly name: "darwin" | "linux" | "portable" | "windows";
  /** Why a stronger back end could not be used. */
  readonly fallbackReason?: string;
  readonly abilities: { oomScore: boolean; splitsSharedMemory: boolean };
  /** By pid, without those that are gone. */
  usage(processes: readonly ProcessIdentity[]): Promise<Map<number, Usage>>;
  /** Absent where a tree can be found only by listing every process. */
  createMeter?(): Meter;
  /** `hostPid` is for a caller that is not itself the host. */
  gaps?(hostPid?: number): Gap[];
  /** The calling thread, which `find` knows by this birth for as long as it lives. */
  thisThread?(): ProcessIdentity | undefined;
  /** Calls back when this process's parent dies. False if it has died already. */
  watchParent(expectedPid: number | undefined, onDeath: () => void): boolean;
  /** Calls back once the writer at `fd`'s other end is done, reading nothing. False if it cannot. */
  watchHangUp?(fd: number, onHangUp: () => void): boolean;
  /** Starts a command on this process's stdio. Failures carry an errno name as their `code`. */
  contain(command: Command, mark: string | undefined, oomScoreAdj?: number): Promise<Container>;
}

export type Command = readonly [string, ...string[]];

/** A started command and all that descends from it, held as firmly as the OS allows. */
export interface Container {
  readonly adapterPid: number;
  readonly groupId?: number;
  /** Set where every signal kills outright, so that time is the only grace there is. */
  readonly onlyKills?: boolean;
  /** Set where `isEmpty` always knows, so that false means that something is left. */
  readonly countsMembers?: boolean;
  readonly exited: Promise<ExitStatus>;
  /** True only when the OS can vouch for it without a listing. */
  isEmpty(): boolean;
  /** Members outside the adapter's group come with their details. */
  list(): Promise<{ table: ProcessTable; members: LiveProcess[] }>;
  /** Resolves when the container may have become empty, or after the timeout, if it is finite. */
  changed(timeoutMs: number): Promise<void>;
}
