/** All that the rest of this package takes from `leases/`. Its users have `index.ts`. */
export { Cleanup, combineReports, isCleared, type Target } from "./cleanup/cleanup.ts";
export { clear, reap } from "./cleanup/reap.ts";
export { stopLeases } from "./cleanup/stop.ts";
export { SparedTarget } from "./cleanup/spared.ts";
export { findLeasedProcesses, stopProcesses, stopSpared } from "./cleanup/stop-process.ts";
export type { LeasedProcess } from "./cleanup/stop-process.ts";
export { look } from "./cleanup/look.ts";
export { LeaseTarget } from "./cleanup/targets.ts";
export type { Emit } from "./events.ts";
export { LeaseHost } from "./host.ts";
export * from "./index.ts";
export { describeMemory, inspect, sumUsage } from "./inspect.ts";
export type { ProcessStatus, TreeStatus, TreeUsage } from "./inspect.ts";
export { describeEnforcement, findEnforcement } from "./limits/enforcement.ts";
export { limitTime } from "./limits/time.ts";
export { tryCgroup } from "./limits/trial.ts";
export { callback, delay, parseInput, readDryRun, supervisorOptions, text } from "./options.ts";
export { onlyGiven, sharedSettings, treeLimits, warnOfUnknownOptions } from "./options.ts";
export { expandHome, path, statePath } from "./paths.ts";
export { containmentOf, installPrograms, prepareHost, warnOfUnmetLimits } from "./prepare.ts";
export { isCommandItself, isLauncher, isShell } from "./programs.ts";
export { leaseIdOf, placeOf, unknown } from "./proof/evidence.ts";
export { observeState, type Observer } from "./proof/observer.ts";
export { verifyOwnedTree } from "./proof/owned-tree.ts";
export { traceTree } from "./proof/trace.ts";
export { assertStartable, StartError } from "./start/failure.ts";
export type { Verified } from "./start/copy.ts";
export type { GracePeriods } from "../wrapper/channel.ts";
export type { LeasedTree } from "./start/leased-tree.ts";
export { drained, whenClosed } from "./start/relay.ts";
export type { Stdio, TreeRequest } from "./start/request.ts";
export { createHider, programOf, SECRET_NAME, type Hide } from "./start/secrets.ts";
export type { WrapperProcess } from "./start/wrapper-process.ts";
export { describeStatus, intentOf, isByLimit, type Intent } from "./store/ending.ts";
export {
  causeOf,
  describeFailure,
  makePrivateFolder,
  namesIn,
  removeFile,
  UNREADABLE,
} from "./store/files.ts";
export { versioned, type Format, type StateFiles } from "./store/files.ts";
export { readHostSettings, saveHostSettings } from "./store/host-settings.ts";
export { peekInstanceId } from "./store/instance-id.ts";
export { endOf, isFinished } from "./store/lease.ts";
export type { Activity } from "./store/notes.ts";
export {
  describeInterruption,
  interruptionSchema,
  type Interruption,
} from "./store/interruption.ts";
export { describeStoppedCommand, type StoppedCommand } from "./store/stopped-command.ts";
export {
  assertOwnStateDir,
  canonical,
  createStateDir,
  openStateDir,
  type StateDir,
} from "./store/state-dir.ts";
export { findMembers, usesCpu } from "./work.ts";
export { Clock, onePerLoopRound, Queue, settlesWithin, unlessAborted } from "./timing.ts";
