/** ACPX's record files, read without ACPX, which would create folders and cannot list. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import type { State } from "../context.ts";
import { UNREADABLE, type Format } from "../state/files.ts";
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

/** A record stays in the state directory where it is found. */
export function locateRecord(state: State, recordId: string): { stateDir: string; path: string } {
  const placeIn = (stateDir: string): { stateDir: string; path: string } => ({
    stateDir,
    path: join(stateDir, "sessions", fileName(recordId)),
  });
  return (
    stateDirsOf(state)
      .map(placeIn)
      .find(({ path }) => existsSync(path)) ?? placeIn(state.stateDir)
  );
}

export function readRecord(state: State, recordId: string): RecordSummary | undefined {
  const record = state.files.read(locateRecord(state, recordId).path, FORMAT);
  return record !== UNREADABLE && record?.recordId === recordId ? record : undefined;
}

export async function readAllRecords(state: State): Promise<RecordSummary[]> {
  const records = new Map<string, RecordSummary>();
  for (const stateDir of stateDirsOf(state).reverse()) {
    for (const [path, record] of await state.files.readFolder(join(stateDir, "sessions"), FORMAT)) {
      if (basename(path) === fileName(record.recordId)) records.set(record.recordId, record);
    }
  }
  return [...records.values()];
}

function stateDirsOf({ stateDir, settings }: State): string[] {
  return [stateDir, ...settings.olderStateDirs];
}

function fileName(recordId: string): string {
  return `${encodeURIComponent(recordId)}.json`;
}
