/** The package's main entry: the controller, and the operator's functions. */
import "./leases/not-bundled.ts";

export {
  createLifecycleController,
  SessionAccessError,
  SessionOwnerError,
} from "./controller/index.ts";
export { describeEnding, isFailure, wrapperBinaryPath, wrapperScriptPath } from "./leases/index.ts";
export { inspectState, LookupError, readHistory, reapState, stopState } from "./operator/index.ts";

export type {
  AcpRuntimeEnsureInput,
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnResult,
  AcpSessionOwner,
  AcpSessionRow,
  AcpxLifecycleController,
  AdjustableOptions,
  CloseSessionInput,
  ControlledRuntime,
  ControllerOptions,
  EnsureSessionInput,
  HistoryMessage,
  HostSessions,
  LifecycleController,
  LifecycleOptions,
  OwnedCloseReport,
  Reply,
  Requester,
  SessionOperations,
} from "./controller/index.ts";
export type {
  AcpxProcessLease,
  CleanupReport,
  Containment,
  Ending,
  Enforcement,
  Interruption,
  LeaseState,
  LifecycleEvent,
  OwnedProcessTree,
  ProcessStatus,
  ProcessSummary,
  ReapOptions,
  SparedProcess,
  StoppedCommand,
  TreeReport,
  TreeStatus,
} from "./leases/internal.ts";
export type {
  CommandEntry,
  History,
  HistoryEntry,
  HistoryQuery,
  InspectOptions,
  SparedStatus,
  StateSnapshot,
  StopOptions,
} from "./operator/index.ts";
