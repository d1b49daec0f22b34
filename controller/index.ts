export { commandsOf } from "./acpx/acpx.ts";
export type { Launch, PrepareLaunch } from "./acpx/launch.ts";
export { sendMessage, type HistoryMessage, type Reply } from "./acpx/talk.ts";
export type {
  AcpRuntimeEnsureInput,
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
  ControlledRuntime,
  Turn,
} from "./acpx/types.ts";
export type {
  AcpxLifecycleController,
  CloseSessionInput,
  ControllerOptions,
  LifecycleController,
} from "./api.ts";
export {
  createGatewayController,
  createGuestController,
  createLifecycleController,
} from "./controller.ts";
export {
  SessionAccessError,
  type HostSessions,
  type Requester,
  type SessionOperations,
} from "./owners/access.ts";
export { SessionOwnerError } from "./owners/owner.ts";
export type { EnsureSessionInput } from "./session/conversation.ts";
export { HOW_TO_DISCARD, RESUME_REQUIRED } from "./session/errors.ts";
export { eventsOf } from "./session/turn.ts";
export type { OwnedCloseReport } from "./session/owned.ts";
export type * from "./stored.ts";
