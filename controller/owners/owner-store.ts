import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { UNREADABLE, versioned, type StateFiles } from "../../leases/internal.ts";
import { Queues } from "../queues.ts";

export type AcpSessionOwner = {
  sessionKey: string;
  spawnedBy?: string;
  parentSessionKey?: string;
  ownerSessionKey: string;
  agentId: string;
  backend: "acpx";
  gatewayInstanceId: string;
  createdAt: number;
};

const conversationSchema = z.object({
  /** That of its record. The other fields say nothing of a record with another. */
  createdAt: z.number(),
  /** It was opened by `resumeSessionId`, so its agent may know more than its record. */
  isAdopted: z.boolean().optional(),
  /** The real path of its `cwd`. */
  folder: z.string().optional(),
  /** One that has had no answer may get a new id with each agent. */
  formerSessionIds: z.array(z.string()).optional(),
  /** Noted just before ACPX can begin to drop messages. */
  firstMessageId: z.string().optional(),
});

/** What is known of one conversation, beyond its record. */
export type Notes = Partial<z.infer<typeof conversationSchema> & { agent: string }>;

/** What ACPX's record has no room for. */
export type OwnerRecord = {
  sessionKey: string;
  owner?: AcpSessionOwner;
  /** The ACPX agent that the session was last opened with. */
  agent?: string;
  /** The session's latest ACPX record, and that record's latest lease. */
  recordId?: string;
  leaseId?: string;
  conversation?: z.infer<typeof conversationSchema>;
  /** What a Gateway has yet to tell the session's user. */
  untold?: string;
};

const FORMAT = versioned<OwnerRecord>(
  z.object({
    sessionKey: z.string(),
    owner: z
      .object({
        sessionKey: z.string(),
        spawnedBy: z.string().optional(),
        parentSessionKey: z.string().optional(),
        ownerSessionKey: z.string(),
        agentId: z.string(),
        backend: z.literal("acpx"),
        gatewayInstanceId: z.string(),
        createdAt: z.number(),
      })
      .optional(),
    agent: z.string().optional(),
    recordId: z.string().optional(),
    leaseId: z.string().optional(),
    conversation: conversationSchema.optional(),
    untold: z.string().optional(),
  }),
);

/** One file per session key, which is also the index from a key to its record. */
export class OwnerStore {
  readonly folder: string;
  readonly #files: StateFiles;
  readonly #updates = new Queues();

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
  async update(changes: OwnerRecord): Promise<void> {
    const path = this.pathOf(changes.sessionKey);
    await this.#updates.run(path, async () => {
      const stored = this.#files.read(path, FORMAT);
      if (stored === UNREADABLE) return;
      const next = merge(stored, changes);
      if (JSON.stringify(next) !== JSON.stringify(stored)) await this.#files.write(path, next);
    });
  }

  /** Keys can be long, and can differ in case alone. */
  pathOf(sessionKey: string): string {
    return join(this.folder, `${createHash("sha256").update(sessionKey).digest("hex")}.json`);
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
