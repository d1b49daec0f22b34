export * from "./access.ts";
export * from "./owner-store.ts";
export * from "./owner.ts";
export * from "./rows.ts";
