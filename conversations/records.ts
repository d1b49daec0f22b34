/** ACPX's record files, read without ACPX, which would create folders and cannot list. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { unescape } from "node:querystring";
import * as z from "zod";
import { namesIn, UNREADABLE, type StateFiles } from "../leases/internal.ts";
import { skimRecord } from "./skim.ts";

type Message = Partial<Record<"User" | "Agent", { id?: string; content?: { Text?: string }[] }>>;

/** How much ACPX keeps of a conversation. */
const MOST_MESSAGES = 200;
const MOST_CHARS = 8000;

const time = z.string().transform((text) => Date.parse(text) || 0);

const fields = z.object({
  schema: z.literal("acpx.session.v1"),
  acpx_record_id: z.string(),
  acp_session_id: z.string().default(""),
  name: z.string().nullish(),
  agent_command: z.string(),
  agent_argv: z.array(z.string()).nonempty().nullish(),
  cwd: z.string().default(""),
  created_at: time.default(0),
  last_used_at: time.default(0),
  closed: z.boolean().nullish(),
  closed_at: time.nullish(),
  messages: z.array(z.unknown()).default([]),
  acpx: z.object({ reset_on_next_ensure: z.unknown().optional() }).nullish(),
  pid: z.number().nullish(),
  agent_started_at: time.nullish(),
});

const schema = fields.transform(({ acpx_record_id: recordId, name, messages, ...raw }) => ({
  recordId,
  sessionKey: name && recordId.startsWith(`${name}:oneshot:`) ? name : recordId,
  sessionId: raw.acp_session_id,
  command: raw.agent_argv ?? raw.agent_command,
  cwd: raw.cwd,
  createdAt: raw.created_at,
  lastUsedAt: raw.last_used_at,
  closed: raw.closed === true,
  closedAt: Math.max(raw.closed_at ?? 0, raw.last_used_at),
  isDiscarded: raw.acpx?.reset_on_next_ensure === true,
  messageCount: messages.length,
  full: isFull(messages) ? { firstMessageId: firstIdOf(messages) } : undefined,
  hasCutText: messages.some(hasCutText),
  pid: raw.pid ?? undefined,
  agentStartedAt: raw.agent_started_at ?? undefined,
}));

const FORMAT = { schema, maxBytes: 16 * 1024 * 1024, skim: skimRecord };

export type RecordSummary = z.output<typeof schema>;

/** A record stays in the state directory where it is found. New ones go to the first. */
export class Records {
  readonly folders: string[];
  readonly #files: StateFiles;

  constructor(stateDirs: string[], files: StateFiles) {
    this.folders = stateDirs.map((stateDir) => join(stateDir, "sessions"));
    this.#files = files;
  }

  /** The first is the one in use. */
  copiesOf(recordId: string): string[] {
    return this.folders.map((folder) => join(folder, fileName(recordId))).filter(existsSync);
  }

  pathOf(recordId: string): string {
    return this.copiesOf(recordId)[0] ?? join(this.folders[0] ?? "", fileName(recordId));
  }

  find(recordId: string): RecordSummary | undefined {
    const record = this.#files.read(this.pathOf(recordId), FORMAT);
    return record !== UNREADABLE && record?.recordId === recordId ? record : undefined;
  }

  /** From the files' names alone. */
  listIds(): string[] {
    const names = this.folders.flatMap((folder) => namesIn(folder));
    const files = [...new Set(names)].filter((name) => name.endsWith(".json"));
    return files.map((name) => unescape(basename(name, ".json")));
  }

  async all(): Promise<RecordSummary[]> {
    const records = new Map<string, RecordSummary>();
    for (const folder of this.folders.toReversed()) {
      for (const [path, record] of await this.readFolder(folder)) {
        if (basename(path) === fileName(record.recordId)) records.set(record.recordId, record);
      }
    }
    return [...records.values()];
  }

  /** By path, whatever each file is called. */
  readFolder(folder: string): Promise<Map<string, RecordSummary>> {
    return this.#files.readFolder(folder, FORMAT);
  }
}

export function isFull(messages: unknown[]): boolean {
  return messages.length >= MOST_MESSAGES;
}

export function firstIdOf(messages: unknown[]): string | undefined {
  return (messages[0] as Message | undefined)?.User?.id;
}

function hasCutText(message: unknown): boolean {
  const { User, Agent = User } = Object(message) as Message;
  return !!Agent?.content?.some(({ Text }) => Text?.length === MOST_CHARS && Text.endsWith("..."));
}

function fileName(recordId: string): string {
  return `${encodeURIComponent(recordId)}.json`;
}
