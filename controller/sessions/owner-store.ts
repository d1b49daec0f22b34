import { createHash } from "node:crypto";
import { join } from "node:path";
import { z } from "zod";
import { KeyedQueue } from "../../leases/timing.ts";
import { UNREADABLE, versioned, type StateFiles } from "../../leases/store/files.ts";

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

/** What ACPX's record has no room for. */
export type OwnerRecord = {
  sessionKey: string;
  owner?: AcpSessionOwner;
  /** The ACPX agent that the session was last opened with. */
  agent?: string;
  /** The session's latest ACPX record, and that record's latest lease. */
  recordId?: string;
  leaseId?: string;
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
  }),
);

/** One file per session key. */
export class OwnerStore {
  readonly folder: string;
  readonly #files: StateFiles;
  readonly #updates = new KeyedQueue();

  constructor(folder: string, files: StateFiles) {
    this.folder = folder;
    this.#files = files;
  }

  find(sessionKey: string): OwnerRecord | undefined {
    const record = this.#files.read(this.#pathOf(sessionKey), FORMAT);
    return record === UNREADABLE ? undefined : record;
  }

  async all(): Promise<OwnerRecord[]> {
    return [...(await this.#files.readFolder(this.folder, FORMAT)).values()];
  }

  /** Never replaces a stored owner, or a file that it cannot read. */
  update(changes: OwnerRecord): Promise<void> {
    const path = this.#pathOf(changes.sessionKey);
    return this.#updates.run(path, async () => {
      const stored = this.#files.read(path, FORMAT);
      if (stored === UNREADABLE) return;
      const next = { ...stored, ...changes, owner: stored?.owner ?? changes.owner };
      if (JSON.stringify(next) !== JSON.stringify(stored)) await this.#files.write(path, next);
    });
  }

  /** Keys can be long, and can differ in case alone. */
  #pathOf(sessionKey: string): string {
    return join(this.folder, `${createHash("sha256").update(sessionKey).digest("hex")}.json`);
  }
}
