/** What is stored of conversations. It loads no ACPX, so a command can read it quickly. */
export * from "./conversation.ts";
export { isNamedBy, namesAny, type Agents, type ConversationName } from "./identity.ts";
export { Journal } from "./journal.ts";
export * from "./prune.ts";
export { hasAnswer, identityOf, isDiscarded, reopened, withoutChoices } from "./record.ts";
export type { RecordSummary } from "./records.ts";
export * from "./state.ts";
export { RecordStore } from "./store.ts";
export * from "./stored-command.ts";
export { StoreError } from "./writer.ts";
