/** What makes a conversation the same one. When in doubt, it is. */
import { resolve } from "node:path";
import { canonical } from "../leases/internal.ts";
import type { Notes, OwnerStore } from "../owners/index.ts";
import type { Identity } from "./record.ts";
import { isCommandOf, type AgentCommand } from "./stored-command.ts";

/** What a handle says. With neither `createdAt` nor a session id, it means the one that is stored. */
export type ConversationName = {
  key: string;
  recordId?: string;
  isOneShot: boolean;
  createdAt?: number;
  sessionIds?: string[];
};

export type Agents = { resolve(agent: string): AgentCommand; list(): string[] };

export function namesAny({ createdAt, sessionIds = [] }: ConversationName): boolean {
  return createdAt === undefined && sessionIds.length === 0;
}

/** A handle that plain ACPX made has only the agent's id. */
export function isNamedBy(name: ConversationName, stored: Identity, owners: OwnerStore): boolean {
  if (name.createdAt !== undefined) return name.createdAt === stored.createdAt;
  if (namesAny(name) || name.sessionIds?.includes(stored.sessionId)) return true;
  return !!owners
    .notesOn(name.key, stored)
    .formerSessionIds?.some((id) => name.sessionIds?.includes(id));
}

/** A folder is its real path, even once the link that it was opened through has gone. */
export function isSameFolder(stored: string, { folder }: Notes, wanted: string): boolean {
  if (resolve(stored) === resolve(wanted)) return true;
  return [canonical(stored), folder].includes(canonical(wanted));
}

/** An agent is its name. Only where that is not known does its command have to tell. */
export function isSameAgent(
  stored: AgentCommand,
  notes: Notes,
  wanted: string,
  agents: Agents,
): boolean {
  const runs = (agent: string): boolean => isCommandOf(stored, agent, agents.resolve(agent));
  const plain = (agent: string): string => agent.trim().toLowerCase();
  if (notes.agent === undefined) return runs(wanted) || !agents.list().some(runs);
  return plain(notes.agent) === plain(wanted) || (runs(wanted) && !runs(notes.agent));
}

/** How a conversation's agent is run now, if that is not as it was stored. */
export function commandNow(
  stored: AgentCommand,
  agent: string,
  agents: Agents,
): AgentCommand | false {
  const configured = agents.resolve(agent);
  // ACPX takes a name that it does not know for a command.
  const isKnown = [configured].flat().join(" ") !== agent;
  return isKnown && !isCommandOf(stored, agent, configured) && configured;
}
