/** ACPX's record files, read without ACPX, which would create folders and cannot list. */
import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { namesIn, UNREADABLE, type Format, type StateFiles } from "../../leases/store/files.ts";
import { createPacer } from "../../platform/pace.ts";
import { skimPids, skimRecord } from "./skim.ts";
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
  /** Of a record beyond 16 MiB, only the first few messages are counted. */
  messageCount: number;
  pid?: number;
  agentStartedAt?: number;
};

const ONE_SHOT = encodeURIComponent(":oneshot:");

const time = z.string().transform((text) => Date.parse(text) || 0);

const FORMAT: Format<RecordSummary> = {
  maxBytes: 16 * 1024 * 1024,
  skim: skimRecord,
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
  /** The file names of one-shot runs, by their encoded key. */
  #oneShots: { stamp?: string; names: Map<string, string[]> } = { names: new Map() };
  readonly #stateDirs: [string, ...string[]];
  readonly #folders: string[];
  readonly #files: StateFiles;

  constructor(stateDirs: [string, ...string[]], files: StateFiles) {
    this.#stateDirs = stateDirs;
    this.#folders = stateDirs.map((stateDir) => join(stateDir, "sessions"));
    this.#files = files;
  }

  locate(recordId: string): { stateDir: string; path: string } {
    const pathIn = (stateDir: string): string => join(stateDir, "sessions", fileName(recordId));
    const stateDir = this.#stateDirs.find((each) => existsSync(pathIn(each))) ?? this.#stateDirs[0];
    return { stateDir, path: pathIn(stateDir) };
  }

  find(recordId: string): RecordSummary | undefined {
    return this.#findByName(fileName(recordId));
  }

  /** A key's one-shot runs. Only their names are listed, and only if a record has been written since. */
  findOneShots(sessionKey: string): RecordSummary[] {
    const stamp = this.stamp();
    if (stamp === undefined || stamp !== this.#oneShots.stamp) {
      const runs = this.#names().filter((name) => name.includes(ONE_SHOT));
      const names = Map.groupBy(runs, (name) => name.slice(0, name.lastIndexOf(ONE_SHOT)));
      this.#oneShots = { stamp, names };
    }
    return (this.#oneShots.names.get(encodeURIComponent(sessionKey)) ?? [])
      .flatMap((name) => this.#findByName(name) ?? [])
      .filter((record) => record.sessionKey === sessionKey);
  }

  /** Those that store such a pid. Of the others, only the first lines are read. */
  async findByPid(matches: (pid: number) => boolean): Promise<RecordSummary[]> {
    const pace = createPacer();
    const names = new Set<string>();
    for (const folder of this.#folders) {
      for (const name of namesIn(folder).filter(isRecordName)) {
        if (skimPids(`${folder}/${name}`)?.some(matches) ?? true) names.add(name);
        await pace();
      }
    }
    const records: RecordSummary[] = [];
    for (const name of names) {
      const record = this.#findByName(name);
      if (record?.pid !== undefined && matches(record.pid)) records.push(record);
      await pace();
    }
    return records;
  }

  async all(): Promise<RecordSummary[]> {
    const records = new Map<string, RecordSummary>();
    for (const folder of this.#folders.toReversed()) {
      for (const [path, record] of await this.#files.readFolder(folder, FORMAT)) {
        if (basename(path) === fileName(record.recordId)) records.set(record.recordId, record);
      }
    }
    return [...records.values()];
  }

  /** By the names in their folders, of which it lists no more than it has to. */
  areMoreThan(count: number): boolean {
    return this.#folders.flatMap((folder) => namesIn(folder, count + 1)).length > count;
  }

  count(): number {
    return new Set(this.#names()).size;
  }

  /**
   * Changes with each record that is saved, since ACPX renames it into place. Undefined just after
   * a change, while a file system's coarse clock could give the next one the same time.
   */
  stamp(): string | undefined {
    const times = this.#folders.map((folder) =>
      existsSync(folder) ? statSync(folder).ctimeMs : 0,
    );
    const isSettled = (time: number): boolean => Date.now() - time > (time % 1000 ? 50 : 2000);
    return times.every(isSettled) ? times.join() : undefined;
  }

  #names(): string[] {
    return this.#folders.flatMap((folder) => namesIn(folder)).filter(isRecordName);
  }

  #findByName(name: string): RecordSummary | undefined {
    const path = this.#folders.map((folder) => join(folder, name)).find(existsSync);
    const record = path === undefined ? undefined : this.#files.read(path, FORMAT);
    return record && record !== UNREADABLE && fileName(record.recordId) === name
      ? record
      : undefined;
  }
}

function fileName(recordId: string): string {
  return `${encodeURIComponent(recordId)}.json`;
}

function isRecordName(name: string): boolean {
  return name.endsWith(".json");
}
