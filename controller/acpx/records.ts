/** ACPX's record files, read without ACPX, which would create folders and cannot list. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { UNREADABLE, type Format, type StateFiles } from "../../leases/store/files.ts";
import type { AgentCommand } from "./stored-command.ts";

export type RecordSummary = {
  recordId: string;
  sessionKey: string;
  mode: "persistent" | "oneshot";
  command: AgentCommand;
  cwd: string;
  createdAt: number;
  lastUsedAt: number;
  closed: boolean;
  discarded: boolean;
  messageCount: number;
  pid?: number;
  agentStartedAt?: number;
};

const time = z.string().transform((text) => Date.parse(text) || 0);

const FORMAT: Format<RecordSummary> = {
  maxBytes: Infinity,
  schema: z
    .object({
      schema: z.literal("acpx.session.v1"),
      acpx_record_id: z.string(),
      name: z.string().nullish(),
      agent_command: z.string(),
      agent_argv: z.array(z.string()).nonempty().nullish(),
      cwd: z.string().default(""),
      created_at: time.default(0),
      last_used_at: time.default(0),
      closed: z.boolean().nullish(),
      acpx: z.object({ reset_on_next_ensure: z.boolean().optional() }).nullish(),
      messages: z.array(z.unknown()).default([]),
      pid: z.number().nullish(),
      agent_started_at: time.nullish(),
    })
    .transform((raw) => {
      const isOneShot = raw.acpx_record_id.startsWith(`${raw.name ?? ""}:oneshot:`);
      return {
        recordId: raw.acpx_record_id,
        sessionKey: isOneShot && raw.name ? raw.name : raw.acpx_record_id,
        mode: isOneShot ? "oneshot" : "persistent",
        command: raw.agent_argv ?? raw.agent_command,
        cwd: raw.cwd,
        createdAt: raw.created_at,
        lastUsedAt: raw.last_used_at,
        closed: raw.closed === true,
        discarded: raw.acpx?.reset_on_next_ensure === true,
        messageCount: raw.messages.length,
        pid: raw.pid ?? undefined,
        agentStartedAt: raw.agent_started_at ?? undefined,
      };
    }),
};

/** A record stays in the state directory where it is found. New ones go to the first. */
export class Records {
  readonly #stateDirs: [string, ...string[]];
  readonly #files: StateFiles;

  constructor(stateDirs: [string, ...string[]], files: StateFiles) {
    this.#stateDirs = stateDirs;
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

  async all(): Promise<RecordSummary[]> {
    const records = new Map<string, RecordSummary>();
    for (const stateDir of this.#stateDirs.toReversed()) {
      for (const [path, record] of await this.#files.readFolder(
        join(stateDir, "sessions"),
        FORMAT,
      )) {
        if (basename(path) === fileName(record.recordId)) records.set(record.recordId, record);
      }
    }
    return [...records.values()];
  }
}

function fileName(recordId: string): string {
  return `${encodeURIComponent(recordId)}.json`;
}
