export {
  describeEnding,
  isFailure,
  wrapperBinaryPath,
  wrapperScriptPath,
} from "../leases/index.ts";
export { createLifecycleController } from "./controller.ts";
export { readHistory } from "./history.ts";
export { LookupError } from "./lookup.ts";
export { inspectState, reapState, stopState } from "./operator.ts";
export { SessionAccessError } from "./sessions/operations.ts";
export { SessionOwnerError } from "./sessions/owner.ts";

export type {
  AcpxProcessLease,
  CleanupReport,
  Containment,
  Ending,
  LeaseState,
  LifecycleEvent,
  OwnedProcessTree,
  ProcessSummary,
  ReapOptions,
  SparedProcess,
  TreeReport,
} from "../leases/index.ts";
export type { ProcessStatus, TreeStatus } from "../leases/inspect.ts";
export type { HistoryMessage, Reply } from "./acpx/conversation.ts";
export type {
  AcpRuntimeEnsureInput,
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnResult,
  ControlledRuntime,
} from "./acpx/types.ts";
export type { AcpxLifecycleController, ControllerOptions, LifecycleController } from "./api.ts";
export type { HistoryEntry, HistoryQuery } from "./history.ts";
export type { StateSnapshot, StopOptions } from "./operator.ts";
export type { AdjustableOptions, LifecycleOptions } from "./options.ts";
export type { CloseSessionInput } from "./sessions/close.ts";
export type { EnsureSessionInput } from "./sessions/open.ts";
export type { HostSessions, Requester, SessionOperations } from "./sessions/operations.ts";
export type { OwnedCloseReport } from "./sessions/owned.ts";
export type { AcpSessionOwner } from "./sessions/owner-store.ts";
export type { AcpSessionRow } from "./sessions/rows.ts";
