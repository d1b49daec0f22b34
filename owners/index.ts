export * from "./access.ts";
export * from "./losses.ts";
export * from "./owner-store.ts";
export * from "./owner.ts";
export * from "./rows.ts";
