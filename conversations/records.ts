/** ACPX's record files, read without ACPX, which would create folders and cannot list. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { unescape } from "node:querystring";
import { z } from "zod";
import { namesIn, UNREADABLE, type Format, type StateFiles } from "../leases/internal.ts";
import type { RowRecord } from "../owners/index.ts";
import { skimRecord } from "./skim.ts";
import type { AgentCommand } from "./stored-command.ts";

export type RecordSummary = RowRecord & {
  sessionId: string;
  command: AgentCommand;
  closedAt?: number;
  isDiscarded: boolean;
  pid?: number;
  agentStartedAt?: number;
};

const ONE_SHOT = encodeURIComponent(":oneshot:");
/** How much ACPX keeps of a conversation. */
const MOST_MESSAGES = 200;
const MOST_CHARS = 8000;

const time = z.string().transform((text) => Date.parse(text) || 0);

const FORMAT: Format<RecordSummary> = {
  maxBytes: 16 * 1024 * 1024,
  skim: skimRecord,
  schema: z
    .object({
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
    })
    .transform((raw) => {
      const isOneShot = raw.acpx_record_id.startsWith(`${raw.name ?? ""}:oneshot:`);
      return {
        recordId: raw.acpx_record_id,
        sessionKey: isOneShot && raw.name ? raw.name : raw.acpx_record_id,
        sessionId: raw.acp_session_id,
        command: raw.agent_argv ?? raw.agent_command,
        cwd: raw.cwd,
        createdAt: raw.created_at,
        lastUsedAt: raw.last_used_at,
        closed: raw.closed === true,
        closedAt: raw.closed_at ?? undefined,
        isDiscarded: raw.acpx?.reset_on_next_ensure === true,
        messageCount: raw.messages.length,
        full: isFull(raw.messages) ? { firstMessageId: firstIdOf(raw.messages) } : undefined,
        hasCutText: raw.messages.some(hasCutText),
        pid: raw.pid ?? undefined,
        agentStartedAt: raw.agent_started_at ?? undefined,
      };
    }),
};

/** A record stays in the state directory where it is found. New ones go to the first. */
export class Records {
  readonly folders: string[];
  readonly #stateDirs: [string, ...string[]];
  readonly #files: StateFiles;

  constructor(stateDirs: [string, ...string[]], files: StateFiles) {
    this.#stateDirs = stateDirs;
    this.folders = stateDirs.map((stateDir) => join(stateDir, "sessions"));
    this.#files = files;
  }

  locate(recordId: string): { stateDir: string; path: string } {
    const pathIn = (stateDir: string): string => join(stateDir, "sessions", fileName(recordId));
    const stateDir = this.#stateDirs.find((each) => existsSync(pathIn(each))) ?? this.#stateDirs[0];
    return { stateDir, path: pathIn(stateDir) };
  }

  find(recordId: string): RecordSummary | undefined {
    const record = this.#files.read(this.locate(recordId).path, FORMAT);
    return record !== UNREADABLE && record?.recordId === recordId ? record : undefined;
  }

  /** The ids of one-shot runs by their key, from the files' names alone. */
  listOneShots(): Map<string, string[]> {
    const ids = this.#names()
      .filter((name) => name.includes(ONE_SHOT))
      .map((name) => unescape(name.slice(0, -".json".length)));
    return Map.groupBy(ids, (id) => id.slice(0, id.lastIndexOf(":oneshot:")));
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

  /** The first is the one in use. */
  copiesOf(recordId: string): string[] {
    return this.folders.map((folder) => join(folder, fileName(recordId))).filter(existsSync);
  }

  count(): number {
    return new Set(this.#names()).size;
  }

  #names(): string[] {
    return this.folders
      .flatMap((folder) => namesIn(folder))
      .filter((name) => name.endsWith(".json"));
  }
}

type Message = Partial<
  Record<"User" | "Agent", { id?: string; content?: { Text?: string }[] }>
> | null;

export function isFull(messages: unknown[]): boolean {
  return messages.length >= MOST_MESSAGES;
}

export function firstIdOf(messages: unknown[]): string | undefined {
  return (messages[0] as Message | undefined)?.User?.id;
}

function hasCutText(message: unknown): boolean {
  const { User, Agent = User } = (message as Message) ?? {};
  return !!Agent?.content?.some(({ Text }) => Text?.length === MOST_CHARS && Text.endsWith("..."));
}

function fileName(recordId: string): string {
  return `${encodeURIComponent(recordId)}.json`;
}
