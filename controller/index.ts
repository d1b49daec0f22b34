export { createLifecycleController } from "./controller.ts";
export { wrapperBinaryPath, wrapperScriptPath } from "./launch/install.ts";
export { inspectState, reapState } from "./operator.ts";
export { SessionAccessError } from "./sessions/operations.ts";
export { SessionOwnerError } from "./sessions/owner.ts";

export type { HistoryMessage, Reply } from "./acpx/conversation.ts";
export type {
  AcpRuntimeEnsureInput,
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnResult,
  ControlledRuntime,
} from "./acpx/types.ts";
export type {
  AcpxLifecycleController,
  Containment,
  ControllerOptions,
  LifecycleController,
} from "./api.ts";
export type { TreeReport } from "./cleanup/pursuit.ts";
export type { CleanupReport, ReapOptions } from "./cleanup/reap.ts";
export type { LifecycleEvent, ProcessSummary, SparedProcess } from "./events.ts";
export type { ProcessStatus, StateSnapshot, TreeStatus } from "./operator.ts";
export type { LifecycleOptions } from "./options.ts";
export type { OwnedProcessTree } from "./proof/owned-tree.ts";
export type { CloseSessionInput } from "./sessions/close.ts";
export type { EnsureSessionInput } from "./sessions/open.ts";
export type { HostSessions, Requester, SessionOperations } from "./sessions/operations.ts";
export type { AcpSessionRow } from "./sessions/rows.ts";
export type { AcpxProcessLease, LeaseState } from "./state/lease.ts";
export type { AcpSessionOwner } from "./state/owner-store.ts";
