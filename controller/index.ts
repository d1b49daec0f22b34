export {
  commandsOf,
  HOW_TO_DISCARD,
  HOW_TO_RESTART,
  NOBODY_TO_ASK,
  RESUME_REQUIRED,
  sendMessage,
} from "../acpx/index.ts";
export type * from "../acpx/index.ts";
export { Journal, reopened, withoutChoices } from "../conversations/index.ts";
export type { EnsureSessionInput, RecordStore } from "../conversations/index.ts";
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
