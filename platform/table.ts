import { basename } from "node:path";
import type { LiveProcess, ProcessIdentity } from "./process.ts";

type Trait<T> = (entry: LiveProcess) => T;

/** One listing of the machine's processes, as a forest. */
export class ProcessTable {
  readonly all: readonly LiveProcess[];
  /** The process that made the listing. */
  readonly selfPid: number;
  /** False when processes came and went so fast that one may have slipped through. */
  readonly settled: boolean;
  readonly #byPid: Map<number, LiveProcess>;
  readonly #byParent: Map<LiveProcess | undefined, LiveProcess[]>;
  readonly #indexes = new Map<Trait<unknown>, Map<unknown, LiveProcess[]>>();

  constructor(all: readonly LiveProcess[], selfPid: number, settled = true) {
    this.all = all;
    this.selfPid = selfPid;
    this.settled = settled;
    this.#byPid = new Map(all.map((entry) => [entry.pid, entry]));
    this.#byParent = Map.groupBy(all, (entry) => this.parentOf(entry));
    if (!this.#byPid.has(selfPid)) {
      throw new Error("the process listing is incomplete: it lacks the process that asked for it");
    }
  }

  /** Whichever process has this pid now. */
  at(pid: number): LiveProcess | undefined {
    return this.#byPid.get(pid);
  }

  /** This very process, if it is still running. */
  find({ pid, birth }: ProcessIdentity): LiveProcess | undefined {
    const entry = this.at(pid);
    return entry?.birth === birth ? entry : undefined;
  }

  /** Each trait is read once per process, however many trees are then looked up by it. */
  having<T>(trait: Trait<T>, value: T): readonly LiveProcess[] {
    const index = this.#indexes.get(trait) ?? Map.groupBy(this.all, trait);
    this.#indexes.set(trait, index);
    return index.get(value) ?? [];
  }

  parentOf(child: LiveProcess): LiveProcess | undefined {
    const parent = this.at(child.parentPid);
    if (child.parentIsProven) return parent;
    // A parent younger than its child is a stranger that took the real parent's pid.
    return parent && parent !== child && !isEarlier(child.birth, parent.birth) ? parent : undefined;
  }

  childrenOf(parent: LiveProcess): readonly LiveProcess[] {
    return this.#byParent.get(parent) ?? [];
  }

  /** These processes and their descendants, stopping short of any that is excluded. */
  withDescendants(
    tops: Iterable<LiveProcess>,
    excluded: Pick<Set<LiveProcess>, "has"> = new Set(),
  ): Set<LiveProcess> {
    const found = new Set([...tops].filter((top) => !excluded.has(top)));
    for (const parent of found) {
      for (const child of this.childrenOf(parent)) {
        if (!excluded.has(child)) found.add(child);
      }
    }
    return found;
  }

  /** The process with this pid, then its ancestors. */
  lineage(pid: number): Set<LiveProcess> {
    const found = new Set<LiveProcess>();
    for (let next = this.at(pid); next && !found.has(next); next = this.parentOf(next)) {
      found.add(next);
    }
    return found;
  }

  /** Deepest first, and among equals the youngest first. */
  childrenFirst(processes: Iterable<LiveProcess>): LiveProcess[] {
    return [...processes]
      .map((entry) => ({ entry, depth: this.lineage(entry.pid).size }))
      .sort((a, b) => b.depth - a.depth || Number(BigInt(b.entry.birth) - BigInt(a.entry.birth)))
      .map(({ entry }) => entry);
  }
}

export function isEarlier(birth: string, than: string): boolean {
  return BigInt(birth) < BigInt(than);
}

/**
 * The name to show. Every recent Node process calls itself `MainThread`, so its executable names
 * it instead. A dying process has neither an executable nor arguments left to read.
 */
export function nameOf({ name, details }: LiveProcess): string {
  if (name !== "MainThread") return name;
  return basename(details?.executable ?? details?.argv?.[0] ?? "node");
}

/** The value that a process was started with, where its environment can be read. */
export function variableOf({ details }: LiveProcess, name: string): string | undefined {
  const prefix = `${name}=`;
  return details?.environment?.find((entry) => entry.startsWith(prefix))?.slice(prefix.length);
}
