export * from "./acpx.ts";
export { MOST_EXTRA_PERIODS } from "./activity.ts";
export {
  adviseOnTurn,
  assertNotRefused,
  assertPromptFits,
  HOW_TO_RESTART,
  NOBODY_TO_ASK,
} from "./advice.ts";
export type { Agent } from "./agent.ts";
export { SETTLE_LIMIT_MS, type Purpose } from "./connection.ts";
export * from "./doctor.ts";
export { HOW_TO_DISCARD, RESUME_REQUIRED, shutDownError } from "./errors.ts";
export * from "./handles.ts";
export { toResume } from "./resume.ts";
export * from "./start-agent.ts";
export * from "./talk.ts";
export type { AgentTrees } from "./trees.ts";
export type * from "./types.ts";
