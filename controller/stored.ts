/** The entry to what a controller stores. Unlike `index.ts` it loads no ACPX, which takes a while. */
export { addSessionStores, isOldWrapper, prune, wordsOf } from "../conversations/index.ts";
export type { PruneReport, SessionState } from "../conversations/index.ts";
export { listRows, listRowsOf, type AcpSessionOwner, type AcpSessionRow } from "../owners/index.ts";
export { withHostSettings } from "./host-settings.ts";
export { OPTION_NAMES, readSettings } from "./options.ts";
export type { AdjustableOptions, LifecycleOptions, Settings } from "./options.ts";
export { findUnleased } from "./unleased.ts";
