/** The entry to what a controller stores. Unlike `index.ts` it loads no ACPX, which takes a while. */
export { adjustableOptions, OPTION_NAMES, readSettings } from "./options.ts";
export type { AdjustableOptions, LifecycleOptions, Settings } from "./options.ts";
export type { AcpSessionOwner } from "./owners/owner-store.ts";
export { listRows, listRowsOf, type AcpSessionRow } from "./owners/rows.ts";
export { prune, type PruneReport } from "./records/prune.ts";
export { isOldWrapper, wordsOf } from "./records/stored-command.ts";
export { findUnleased } from "./records/unleased.ts";
export { addSessionStores, withHostSettings, type SessionState } from "./state.ts";
