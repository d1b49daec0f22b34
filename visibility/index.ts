export { canSeeSessionRow, checkSessionAccess } from "./access.ts";
export type {
  SessionAccess,
  SessionAction,
  SessionVisibility,
  SessionVisibilityInput,
} from "./access.ts";
export { createAgentToAgentPolicy } from "./agent-to-agent.ts";
export type { AgentToAgentOptions, AgentToAgentPolicy } from "./agent-to-agent.ts";
export { normalizeSessionOwner } from "./owner.ts";
export type { SessionOwnerFields, SessionRow } from "./owner.ts";
export { parseSessionKey } from "./session-key.ts";
export type { ParsedSessionKey } from "./session-key.ts";
