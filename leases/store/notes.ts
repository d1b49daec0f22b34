import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { retryWhileBusySync } from "../../platform/busy-file.ts";
import type { SignalledNote } from "../../wrapper/channel.ts";
import { endingSchema, type Intent } from "./ending.ts";
import { serialize, UNREADABLE, versioned, type Format, type StateFiles } from "./files.ts";
import { interruptionSchema, type Interruption } from "./interruption.ts";

export type Activity = { busy: boolean; busySince?: number; idleSince?: number };

type Contents = {
  /** Why it is to end, for whoever finishes the lease: an operator's request, or its last host's. */
  stop: Intent;
  activity: Activity;
  /** The last of what the command wrote there before an unexpected ending. */
  stderr: { text: string };
  /** The agent's latest turn, until it has been answered. */
  turn: { interrupted?: Interruption };
  /** What the agent had running when it was last looked at, and the pids that are the agent itself. */
  jobs: { names: string[]; ownPids: number[] };
  /** The wrapper writes this one. */
  signalled: SignalledNote;
};
type Kind = keyof Contents;

const FORMATS: { [K in Kind]: Format<Contents[K]> } = {
  stop: versioned(endingSchema),
  activity: versioned(
    z.object({
      busy: z.boolean(),
      busySince: z.number().optional(),
      idleSince: z.number().optional(),
    }),
  ),
  stderr: versioned(z.object({ text: z.string() })),
  turn: versioned(z.object({ interrupted: interruptionSchema.optional() })),
  jobs: versioned(z.object({ names: z.array(z.string()), ownPids: z.array(z.int32()) })),
  signalled: versioned(
    z.object({
      processes: z.array(z.object({ pid: z.int32(), parentPid: z.int32(), name: z.string() })),
    }),
  ),
};

/** What goes with a lease but is not in it, because it is private, or others write it. */
export class Notes {
  readonly folder: string;
  readonly #files: StateFiles;

  constructor(folder: string, files: StateFiles) {
    this.folder = folder;
    this.#files = files;
  }

  /** A note only ever explains, so one that cannot be read counts as absent. */
  read<K extends Kind>(leaseId: string, kind: K): Contents[K] | undefined {
    try {
      const note = this.#files.read(this.pathOf(leaseId, kind), FORMATS[kind]);
      return note === UNREADABLE ? undefined : note;
    } catch {
      return undefined;
    }
  }

  /** False if it could not be written, which must never keep a tree alive. */
  write<K extends Kind>(leaseId: string, kind: K, note: Contents[K]): boolean {
    const options = { mode: 0o600, fsync: false };
    return !this.#attempt(() => {
      writeFileAtomic.sync(this.pathOf(leaseId, kind), serialize(note), options);
    });
  }

  has(leaseId: string, kind: Kind): boolean {
    return existsSync(this.pathOf(leaseId, kind));
  }

  remove(leaseId: string, ...kinds: Kind[]): void {
    for (const kind of kinds.filter((each) => this.has(leaseId, each))) {
      this.#attempt(() => rmSync(this.pathOf(leaseId, kind), { force: true }));
    }
  }

  /** Returns what went wrong, if anything did. */
  #attempt(change: () => void): unknown {
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      retryWhileBusySync(change);
    } catch (error) {
      return error;
    }
  }

  pathOf(leaseId: string, kind: Kind): string {
    return join(this.folder, `${leaseId}.${kind}`);
  }
}
