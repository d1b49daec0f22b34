/** What is done to a state directory from outside its host. It loads no ACPX. */
export { readHistory, type HistoryEntry, type HistoryQuery } from "./history.ts";
export { LookupError, SHORT_ID_CHARS } from "./lookup.ts";
export { findChildren, findGaps, findLimits, findRunning, killRoot } from "./self-test.ts";
export { assertOwnState, inspectState, pruneState, reapState, stopState } from "./state.ts";
export type { StateSnapshot, StopOptions } from "./state.ts";
