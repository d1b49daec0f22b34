import { trimToUndefined } from "./text.ts";
import { matchesWildcard } from "./wildcard.ts";

/** The same shape as OpenClaw's policy object, which can be passed in its place. */
export type AgentToAgentPolicy = {
  enabled: boolean;
  matchesAllow: (agentId: string) => boolean;
  isAllowed: (requesterAgentId: string, targetAgentId: string) => boolean;
};

export type AgentToAgentOptions = {
  /** Off unless `true`. */
  enabled?: boolean | undefined;
  /** Agent ids, or patterns with `*`. Both agents must match. Empty or absent: any agent. */
  allow?: readonly string[] | undefined;
};

/** Decides which agents may reach each other's sessions when they do not own them. */
export function createAgentToAgentPolicy(options: AgentToAgentOptions = {}): AgentToAgentPolicy {
  const enabled = options.enabled === true;
  const patterns = readPatterns(options.allow ?? []);
  const matchesAllow = (agentId: string): boolean =>
    patterns.length === 0 || patterns.some((pattern) => matchesPattern(pattern, agentId));
  return {
    enabled,
    matchesAllow,
    isAllowed: (from, to) => from === to || (enabled && matchesAllow(from) && matchesAllow(to)),
  };
}

// Blank entries stay in the list: without them, `[""]` would be empty and allow every agent.
function readPatterns(allow: unknown): (string | undefined)[] {
  if (!Array.isArray(allow)) {
    throw new TypeError(`The "allow" option must be an array of strings, got ${typeof allow}.`);
  }
  return allow.map(trimToUndefined);
}

// Only wildcards ignore case, as in OpenClaw: one list must not admit more agents here than there.
function matchesPattern(pattern: string | undefined, agentId: string): boolean {
  if (pattern === undefined) return false;
  if (!pattern.includes("*")) return pattern === agentId;
  return matchesWildcard(pattern.toLowerCase(), agentId.toLowerCase());
}
