/** Reads and changes the fields of one of ACPX's records. */
import { isDeepStrictEqual } from "node:util";
import type { AcpSessionRecord } from "acpx/runtime";
import type { AgentCommand } from "./stored-command.ts";

/** A record's `createdAt` lasts as long as its conversation. The agent's id for it may not. */
export type Identity = { createdAt: number; sessionId: string };

/** ACPX quotes any other word of a command. */
const PLAIN_WORD = /^[\w@%+=:,./^~-]+$/;

export function identityOf({ createdAt, acpSessionId }: AcpSessionRecord): Identity {
  return { createdAt: Date.parse(createdAt) || 0, sessionId: acpSessionId };
}

export function isDiscarded({ acpx }: AcpSessionRecord): boolean {
  return acpx?.reset_on_next_ensure === true;
}

export function hasAnswer({ messages }: AcpSessionRecord): boolean {
  return messages.some((message) => message !== "Resume" && "Agent" in message);
}

/** Spells the command as ACPX would, so that plain ACPX still recognises the record. */
export function withCommand(record: AcpSessionRecord, to: AgentCommand): AcpSessionRecord {
  if (typeof to === "string") return { ...record, agentCommand: to, agentArgv: undefined };
  const words = to.map((word) => (PLAIN_WORD.test(word) ? word : JSON.stringify(word)));
  return { ...record, agentCommand: words.join(" "), agentArgv: to };
}

/** Replaces the record's variables, if any are given. */
export function withEnv(record: AcpSessionRecord, env?: Record<string, string>): AcpSessionRecord {
  const options = record.acpx?.session_options;
  if (!env || isDeepStrictEqual(env, options?.env ?? {})) return record;
  const changed = { ...options, env: Object.keys(env).length > 0 ? env : undefined };
  return { ...record, acpx: { ...record.acpx, session_options: changed } };
}

export function reopened(record: AcpSessionRecord): AcpSessionRecord {
  return { ...record, closed: false, closedAt: undefined };
}

/** Forgets the mode, the model and the options. `defaults` are for an agent that would go on with its last ones. */
export function withoutChoices(
  record: AcpSessionRecord,
  { mode, model }: { mode?: string; model?: string } = {},
): AcpSessionRecord {
  const acpx = {
    ...record.acpx,
    ...{ desired_mode_id: mode, current_mode_id: mode },
    ...{ desired_config_options: undefined, current_model_id: undefined },
    session_options: { ...record.acpx?.session_options, model },
  };
  return { ...record, acpx };
}

export function withDiscard(record: AcpSessionRecord, reset: true | undefined): AcpSessionRecord {
  return { ...record, acpx: { ...record.acpx, reset_on_next_ensure: reset } };
}
