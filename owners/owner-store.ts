import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import {
  interruptionSchema,
  Queue,
  UNREADABLE,
  versioned,
  type StateFiles,
} from "../leases/internal.ts";

const MOST_LABEL_CHARS = 512;

const ownerSchema = z.object({
  sessionKey: z.string(),
  spawnedBy: z.string().optional(),
  parentSessionKey: z.string().optional(),
  ownerSessionKey: z.string(),
  agentId: z.string(),
  backend: z.literal("acpx"),
  gatewayInstanceId: z.string(),
  createdAt: z.number(),
});

const unansweredSchema = z.object({
  leaseId: z.string(),
  requestId: z.string(),
  startedAt: z.number(),
  /** Set if its host lived to see it cut off. */
  interrupted: interruptionSchema.optional(),
  /** A Gateway has told its user. */
  isTold: z.boolean().optional(),
});

const conversationSchema = z.object({
  /** When ACPX created the record. These notes do not apply to a record from another time. */
  createdAt: z.number(),
  /** It was opened by `resumeSessionId`, so its agent may know more than its record. */
  isAdopted: z.boolean().optional(),
  /** The real path of its `cwd`. */
  folder: z.string().optional(),
  /** A conversation that has had no answer may get a new id with each agent. */
  formerSessionIds: z.array(z.string()).optional(),
  /** Noted just before ACPX can begin to drop messages. */
  firstMessageId: z.string().optional(),
  /** The latest turn, from just before its prompt until its answer. */
  unanswered: unansweredSchema.optional(),
  /** What the agent has yet to be told: what cut a turn off, and the names of the jobs that ended. */
  untoldCut: interruptionSchema.optional(),
  untoldJobs: z.array(z.string()).optional(),
  /** A sentence for each command that was stopped by itself, and the time of the last one. */
  untoldCommands: z.array(z.string()).optional(),
  commandsNotedAt: z.number().optional(),
  /** A Gateway has set its mode, its model or an option, and has not reset them since. */
  hasGatewayChoices: z.boolean().optional(),
});

/** What ACPX's record has no room for. */
const recordSchema = z.object({
  sessionKey: z.string(),
  owner: ownerSchema.optional(),
  /** The ACPX agent that the session was last opened with. */
  agent: z.string().optional(),
  /** A name that people use for the session. */
  label: z.string().optional(),
  /** The session's latest ACPX record, and that record's latest lease. */
  recordId: z.string().optional(),
  leaseId: z.string().optional(),
  conversation: conversationSchema.optional(),
  /** What a Gateway has yet to tell the session's user. */
  untold: z.string().optional(),
});

const FORMAT = versioned(recordSchema);

export type AcpSessionOwner = z.infer<typeof ownerSchema>;
export type Unanswered = z.infer<typeof unansweredSchema>;
export type OwnerRecord = z.infer<typeof recordSchema>;
/** What is known of one conversation, beyond its record. */
export type Notes = Partial<z.infer<typeof conversationSchema> & { agent: string }>;

/** One file per session key, which is also the index from a key to its record. */
export class OwnerStore {
  readonly folder: string;
  readonly #files: StateFiles;
  readonly #updates = new Queue();

  constructor(folder: string, files: StateFiles) {
    this.folder = folder;
    this.#files = files;
  }

  find(sessionKey: string): OwnerRecord | undefined {
    const record = this.#files.read(this.pathOf(sessionKey), FORMAT);
    return record === UNREADABLE ? undefined : record;
  }

  has(sessionKey: string): boolean {
    return existsSync(this.pathOf(sessionKey));
  }

  notesOn(sessionKey: string, record: { createdAt: number }): Notes {
    return notesIn(this.find(sessionKey), record);
  }

  async all(): Promise<OwnerRecord[]> {
    return [...(await this.#files.readFolder(this.folder, FORMAT)).values()];
  }

  /** Never replaces a stored owner, or a file that it cannot read. */
  update(changes: OwnerRecord): Promise<void> {
    return this.#change(changes.sessionKey, (stored) => merge(stored, changes));
  }

  /** Does nothing for a session that has no file, and takes the label away if none is given. */
  async setLabel(sessionKey: string, label: string | undefined): Promise<void> {
    const kept = label?.trim().slice(0, MOST_LABEL_CHARS) || undefined;
    if (this.has(sessionKey)) await this.update({ sessionKey, label: kept });
  }

  /** Changes the notes on a conversation, unless another has taken its place. */
  amend(sessionKey: string, createdAt: number, change: (notes: Notes) => Notes): Promise<void> {
    return this.#change(sessionKey, (stored = { sessionKey }) => {
      const { conversation = { createdAt } } = stored;
      if (conversation.createdAt !== createdAt) return stored;
      return { ...stored, conversation: { ...conversation, ...change(conversation) } };
    });
  }

  /** Keys can be long, and can differ in case alone. */
  pathOf(sessionKey: string): string {
    return join(this.folder, `${createHash("sha256").update(sessionKey).digest("hex")}.json`);
  }

  async #change(sessionKey: string, change: (stored?: OwnerRecord) => OwnerRecord): Promise<void> {
    const path = this.pathOf(sessionKey);
    await this.#updates.run(async () => {
      const stored = this.#files.read(path, FORMAT);
      if (stored === UNREADABLE) return;
      const next = change(stored);
      if (JSON.stringify(next) !== JSON.stringify(stored)) await this.#files.write(path, next);
    }, path);
  }
}

export function notesIn(stored: OwnerRecord | undefined, record: { createdAt: number }): Notes {
  const { agent, conversation } = stored ?? {};
  const isAboutAnother = conversation && conversation.createdAt !== record.createdAt;
  return isAboutAnother ? {} : { ...conversation, agent };
}

function merge(stored: OwnerRecord | undefined, changes: OwnerRecord): OwnerRecord {
  const next = { ...stored, ...changes, owner: stored?.owner ?? changes.owner };
  if (!changes.conversation) return next;
  const { agent, ...notes } = notesIn(stored, changes.conversation);
  return {
    ...next,
    agent: changes.agent ?? agent,
    conversation: { ...notes, ...changes.conversation },
  };
}
