import "./not-bundled.ts";

export { wrapperBinaryPath, wrapperScriptPath } from "./start/install.ts";
export { describeEnding, isFailure } from "./store/ending.ts";
export { createSupervisor } from "./supervisor.ts";

export type { CleanupReport, TreeReport } from "./cleanup/cleanup.ts";
export type { ReapOptions } from "./cleanup/reap.ts";
export type { LifecycleEvent, ProcessSummary, SparedProcess } from "./events.ts";
export type { Enforcement } from "./limits/enforcement.ts";
export type { SupervisorOptions } from "./options.ts";
export type { Containment } from "./prepare.ts";
export type { OwnedProcessTree } from "./proof/owned-tree.ts";
export type { Ending } from "./store/ending.ts";
export type { AcpxProcessLease, LeaseState } from "./store/lease.ts";
export type { StoppedCommand } from "./store/stopped-command.ts";
export type { SupervisedChild } from "./spawn/child.ts";
export type { SpawnOptions, TreeStopOptions } from "./spawn/options.ts";
export type { SupervisedTree, TreeEnding } from "./spawn/tree.ts";
export type { Supervisor } from "./supervisor.ts";
