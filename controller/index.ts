export {
  commandsOf,
  HOW_TO_DISCARD,
  HOW_TO_RESTART,
  RESUME_REQUIRED,
  sendMessage,
} from "../acpx/index.ts";
export type * from "../acpx/index.ts";
export { Journal, type EnsureSessionInput } from "../conversations/index.ts";
export {
  describeJobs,
  interruptionOf,
  SessionAccessError,
  SessionOwnerError,
} from "../owners/index.ts";
export type * from "../owners/index.ts";
export { eventsOf, type OwnedCloseReport } from "../sessions/index.ts";
export type * from "./api.ts";
export * from "./controller.ts";
export type * from "./stored.ts";
