import { existsSync, mkdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { retryWhileBusySync } from "../../platform/busy-file.ts";
import type { Cost, ProcessIdentity } from "../../platform/types.ts";
import type { SignalledNote } from "../../wrapper/channel.ts";
import { costSchema, endingSchema, type Intent } from "./ending.ts";
import {
  namesIn,
  serialize,
  UNREADABLE,
  versioned,
  type Format,
  type StateFiles,
} from "./files.ts";
import { interruptionSchema, type Interruption } from "./interruption.ts";
import { identitySchema } from "./lease.ts";
import { stoppedCommandSchema, type StoppedCommand } from "./stopped-command.ts";

const MOST_STOPPED_COMMANDS = 10;

/** What an agent is doing. Times are in Unix milliseconds. */
export type Activity = {
  busy: boolean;
  busySince?: number;
  idleSince?: number;
  /** The tool that has been running longest. `kind` is ACP's, such as `execute` or `edit`. */
  tool?: { kind: string; since: number };
  /** Set while the agent waits for an approval. */
  awaitsApprovalSince?: number;
  /** When the agent last sent anything, to within a second. */
  lastHeardAt?: number;
};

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
  /** What its host has measured so far, in case that host is killed. */
  cost: Cost;
  /** The last few commands that were stopped while the tree went on. */
  commands: { stops: StoppedCommand[] };
  /** What a finished lease has spared, for as long as any of that lives. */
  spared: { processes: ProcessIdentity[] };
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
      tool: z.object({ kind: z.string(), since: z.number() }).optional(),
      awaitsApprovalSince: z.number().optional(),
      lastHeardAt: z.number().optional(),
    }),
  ),
  stderr: versioned(z.object({ text: z.string() })),
  turn: versioned(z.object({ interrupted: interruptionSchema.optional() })),
  jobs: versioned(z.object({ names: z.array(z.string()), ownPids: z.array(z.int32()) })),
  cost: versioned(costSchema),
  commands: versioned(z.object({ stops: z.array(stoppedCommandSchema) })),
  spared: versioned(z.object({ processes: z.array(identitySchema) })),
  signalled: versioned(
    z.object({
      processes: z.array(z.object({ pid: z.int32(), parentPid: z.int32(), name: z.string() })),
      cost: costSchema.optional(),
    }),
  ),
};

export const NOTE_KINDS = Object.keys(FORMATS) as Kind[];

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

  addStoppedCommand(leaseId: string, stop: StoppedCommand): void {
    const stops = [...(this.read(leaseId, "commands")?.stops ?? []), stop];
    this.write(leaseId, "commands", { stops: stops.slice(-MOST_STOPPED_COMMANDS) });
  }

  /** The ids of the leases that have a note of this kind. */
  leasesWith(kind: Kind): string[] {
    const names = namesIn(this.folder).filter((name) => name.endsWith(`.${kind}`));
    return names.map((name) => basename(name, `.${kind}`));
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
