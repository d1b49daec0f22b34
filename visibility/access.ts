import type { AgentToAgentPolicy } from "./agent-to-agent.ts";
import type { SessionRow } from "./owner.ts";
import { notOnAllowList, REFUSALS, unknownLevel } from "./refusals.ts";
import { crossAgentPairs, identify, isOwner, isSameSession, type Party } from "./relation.ts";

const LEVELS = ["self", "tree", "agent", "all"] as const;

export type SessionVisibility = (typeof LEVELS)[number];
export type SessionAction = "list" | "history" | "send" | "status";
export type SessionAccess = { allowed: true } | { allowed: false; reason: string };

export type SessionVisibilityInput = {
  requesterSessionKey: string;
  /** Needed when the requester's key does not name its agent. */
  requesterAgentId?: string | undefined;
  row: SessionRow;
  visibility: SessionVisibility;
  a2aPolicy: AgentToAgentPolicy;
  /** Lowers `agent` and `all` to `tree`. */
  sandboxed?: boolean | undefined;
};

/** Whether the requester may list, read, message and ask the status of the row's session. */
export function canSeeSessionRow(input: SessionVisibilityInput): boolean {
  return findRefusal(input) === undefined;
}

/** The answer of `canSeeSessionRow`, with a reason. The action only words that reason. */
export function checkSessionAccess(
  input: SessionVisibilityInput & { action: SessionAction },
): SessionAccess {
  const refusal = findRefusal(input);
  if (refusal === undefined) return { allowed: true };
  return { allowed: false, reason: `Session ${input.action} denied: ${refusal}.` };
}

// Each level passes through every grant of the levels below it, so it cannot hide what they show.
function findRefusal(input: SessionVisibilityInput): string | undefined {
  const { row, visibility } = input;
  if (!LEVELS.includes(visibility)) return unknownLevel(visibility);
  const requester = identify(input.requesterSessionKey, input.requesterAgentId);
  if (requester === undefined) return REFUSALS.noRequester;
  const target = identify(row.key, row.agentId);
  if (target === undefined) return REFUSALS.noTarget;

  if (isSameSession(requester, target)) return undefined;
  if (visibility === "self") return REFUSALS.self;

  if (isOwner(requester, row)) return undefined;
  if (visibility === "tree") return REFUSALS.tree;
  if (input.sandboxed) return REFUSALS.sandbox;

  return findAgentRefusal(requester, target, input);
}

function findAgentRefusal(
  requester: Party,
  target: Party,
  { visibility, a2aPolicy }: SessionVisibilityInput,
): string | undefined {
  if (requester.agentIds.length === 0) return REFUSALS.noRequesterAgent;
  if (target.agentIds.length === 0) return REFUSALS.noTargetAgent;

  const pairs = crossAgentPairs(requester, target);
  if (pairs.length === 0) return undefined;
  if (visibility === "agent") return REFUSALS.agent;

  if (!a2aPolicy.enabled) return REFUSALS.agentToAgentOff;
  const refused = pairs.find(([from, to]) => !a2aPolicy.isAllowed(from, to));
  return refused && notOnAllowList(a2aPolicy, ...refused);
}
