export { Call } from "./call.ts";
export * from "./owned.ts";
export * from "./registry.ts";
export * from "./turn.ts";
