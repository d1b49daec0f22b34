import type { LiveProcess, ProcessIdentity } from "./process.ts";
import type { ProcessTable } from "./table.ts";

export type * from "./process.ts";

/** Where pids and births have a meaning. `boot` is empty where it cannot be read. */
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
  /** Where the back end can tell. */
  threadCount?: number;
};

/** What a tree has used in all, as far as that is known. */
export type Cost = { cpuMs?: number; peakMemoryBytes?: number };

export type Size = { memoryBytes: number; processCount: number };

export type Limits = { maxMemoryBytes?: number; maxProcesses?: number };

/**
 * By root pid, the resident size of all that is below each wrapper, without the roots that are
 * gone. Shared pages count in full for each process, so it is a cheap upper bound on `usage`.
 */
export type Meter = (roots: readonly ProcessIdentity[]) => Promise<Map<number, Size>>;

/** Something about this machine that weakens containment. */
export type Gap = { problem: string; remedy: string };

/** A signal that the kernel sends if this process dies, once it has been given a target. */
export type DeathSignal<Target> = { aimAt(target: Target): void; callOff(): void };

/** Facts that no listing holds. They can spare a process, and are never proof for a signal. */
export interface Survey {
  /** With its details. */
  describe(pid: number): LiveProcess | undefined;
  /** This user's processes that have this name, with their details. */
  findNamed(name: string): LiveProcess[];
  /** Whether a path, or else a port, means the same to that process as it does to this one. */
  seesSame(process: LiveProcess, place: string): boolean;
  /** Whether it has a TCP connection open. */
  isConnected(pid: number): boolean;
  /** Whether anyone but these processes is connected to a socket that it listens on. */
  hasClientBeyond(process: LiveProcess, insiders: readonly LiveProcess[]): boolean;
}

/** Facts about this machine's processes. A method that cannot tell rejects; it never guesses. */
export interface ProcessSystem {
  readonly survey?: Survey;
  realm(): Promise<Realm>;
  find(pid: number): Promise<LiveProcess | undefined>;
  list(query?: ListQuery): Promise<ProcessTable>;
  /** By pid, without those that are gone. */
  usage(processes: readonly ProcessIdentity[]): Promise<Map<number, Usage>>;
  /** A birth as Unix milliseconds. It moves with the clock, so it never proves an identity. */
  timeOf(birth: string): number;
  /** Signals the process only if it still has that birth. For `sendSignal` alone. */
  deliver(target: ProcessIdentity | LiveProcess, signal: NodeJS.Signals): Promise<Delivery>;
  /** It is aimed at a pid, or at minus a group. For `signalAtOwnDeath` alone. */
  deliverAtDeath?(signal: NodeJS.Signals): DeathSignal<number> | undefined;
  /** Gives the caller's own OOM score to those of these processes that have this higher one. */
  resetOomScore?(processes: readonly ProcessIdentity[], from: number): void;
}

export interface Platform extends ProcessSystem {
  readonly name: "darwin" | "linux" | "portable" | "windows";
  /** Why a stronger back end could not be used. */
  readonly fallbackReason?: string;
  readonly abilities: { oomScore: boolean; splitsSharedMemory: boolean };
  /** By pid, the TCP ports that each process listens on. Absent where the OS has no cheap way to tell. */
  findPorts?(pids: readonly number[]): Promise<Map<number, number[]>>;
  /** Absent where a tree can be found only by listing every process. */
  createMeter?(): Meter;
  /** Gives up an OOM score among these, which this process can only have inherited from an agent. */
  shedOomScore?(scores: readonly number[]): void;
  /** `hostPid` is for a caller that is not itself the host. */
  gaps?(hostPid?: number): Gap[];
  /** The calling thread, which `find` knows by this birth for as long as it lives. */
  thisThread?(): ProcessIdentity | undefined;
  /** Calls back when this process's parent dies. False if it has died already. */
  watchParent(expectedPid: number | undefined, onDeath: () => void): boolean;
  /** Calls back once the writer at `fd`'s other end is done, reading nothing. False if it cannot. */
  watchHangUp?(fd: number, onHangUp: () => void): boolean;
  /** Starts a command on this process's stdio. Failures carry an errno name as their `code`. */
  contain(command: Command, options: ContainOptions): Promise<Container>;
  /** The signals that this process's caller meant it to ignore, as far as that can still be told. */
  findIgnoredSignals?(): number[];
  /** Takes what this process was given for a command. Absent where only stdio can be passed on. */
  takeInherited?(): Inheritance;
  /** From the kernel, for a process that has not yet loaded `node:crypto`. */
  newUuid?(): string;
}

export type Inheritance = {
  /** By the number that the command is to have it under, this process's copy. */
  descriptors: Map<number, number>;
  /** The variables that name an IPC channel among them. */
  env: NodeJS.ProcessEnv;
};

export type Command = readonly [string, ...string[]];

export type ContainOptions = {
  mark?: string;
  oomScoreAdj?: number;
  /** On Linux, the cgroup that the command is to be born in. */
  cgroup?: string;
  /** On Windows, for its Job. */
  limits?: Limits;
  /** The command stays in this process's session and group, and so keeps its terminal. */
  inTerminal?: boolean;
  ignoredSignals?: readonly number[];
  /** The descriptors beyond stdio that the command gets. "inherited" means all that this process was given. */
  descriptors?: readonly number[] | "inherited";
  /** On Linux, called with the command's pid before anything else is done. */
  onSpawned?: (pid: number) => void;
};

/** A child of this process. Its pid cannot be reused until one of the other two is set. */
export type OwnChild = { pid?: number; exitCode: number | null; signalCode: string | null };

/** A started command and all that descends from it, held as firmly as the OS allows. */
export interface Container {
  readonly adapterPid: number;
  /** Absent where there are no signals to pass on to it. */
  readonly adapter?: OwnChild;
  /** The adapter's own group and session, if it was given them. */
  readonly groupId?: number;
  /** Set where every signal kills outright, so that time is the only grace there is. */
  readonly onlyKills?: boolean;
  /** Set where `isEmpty` always knows, so that false means that something is left. */
  readonly countsMembers?: boolean;
  readonly exited: Promise<ExitStatus>;
  readonly isInCgroup?: boolean;
  /** The most memory that the command used, once it has exited. Absent where the OS does not say. */
  peakBytes?(): number;
  /** The CPU time of the members that have ended, and the peak of the largest. Absent where the OS does not say. */
  cost?(): Cost;
  /** True only when the OS can vouch for it without a listing. */
  isEmpty(): boolean;
  /** Whether a member's stdout is the command's stdout or stderr. Absent where that cannot be seen. */
  writesOutput?(member: LiveProcess): boolean;
  /** The members come with their details. */
  list(): Promise<{ table: ProcessTable; members: LiveProcess[] }>;
  /** Resolves when the container may have become empty, or after the timeout, if it is finite. */
  changed(timeoutMs: number): Promise<void>;
}
