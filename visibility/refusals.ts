import type { AgentToAgentPolicy } from "./agent-to-agent.ts";

// The requester reads these, so none quotes a field of the row that it may not see.

const LEVEL = "tools.sessions.visibility";
const SANDBOX = "agents.defaults.sandbox.sessionToolsVisibility";
const ALLOW = "tools.agentToAgent.allow";

export const REFUSALS = {
  noRequester: "the requester has no session key",
  noTarget: "the target has no session key",
  self: `${LEVEL} is "self", which shows only the requester's own session; raise it to "tree", "agent" or "all"`,
  tree: `${LEVEL} is "tree", which shows only the requester's own session and those it owns; raise it to "agent" or "all"`,
  agent: `${LEVEL} is "agent", which hides other agents' sessions unless the requester owns them; raise it to "all"`,
  sandbox: `a sandboxed requester sees only its own session and those it owns; set ${SANDBOX} to "all" to lift that limit`,
  noRequesterAgent: `the requester's agent is unknown; pass requesterAgentId, or use a key of the form "agent:<id>:<rest>"`,
  noTargetAgent: `the target's agent is unknown; set the row's agentId, or use a key of the form "agent:<id>:<rest>"`,
  agentToAgentOff: "agent-to-agent access is off; set tools.agentToAgent.enabled to true",
} as const;

export function unknownLevel(level: unknown): string {
  const got = typeof level === "string" ? JSON.stringify(level) : String(level);
  return `${LEVEL} must be "self", "tree", "agent" or "all", got ${got}`;
}

export function notOnAllowList(policy: AgentToAgentPolicy, from: string, to: string): string {
  const missing = [
    ...(policy.matchesAllow(from) ? [] : [`the requester's agent "${from}"`]),
    ...(policy.matchesAllow(to) ? [] : ["the target's agent"]),
  ];
  // A host's own policy can refuse a pair although each of the two is on its list.
  if (missing.length === 0) return `${ALLOW} does not permit this pair of agents`;
  return `${ALLOW} does not match ${missing.join(" or ")}; it must match both sides`;
}
