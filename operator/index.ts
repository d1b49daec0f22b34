/** What is done to a state directory from outside its host. It loads no ACPX. */
export { pruneState, reapState } from "./clean.ts";
export { readHistory } from "./history.ts";
export type { CommandEntry, History, HistoryEntry, HistoryQuery } from "./history.ts";
export { inspectState, isAskedFor } from "./inspect.ts";
export type { InspectOptions, SparedStatus, StateSnapshot } from "./inspect.ts";
export { LookupError, SHORT_ID_CHARS } from "./lookup.ts";
export { assertOwnState, type OutsideOptions } from "./outside.ts";
export { findChildren, findGaps, findLimits, findRunning, killRoot } from "./self-test.ts";
export { stopState, type StopOptions } from "./stop.ts";
