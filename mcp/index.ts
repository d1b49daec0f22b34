import "../leases/not-bundled.ts";

export { SupervisedStdioTransport } from "./transport.ts";
export type { SupervisedStdioParameters } from "./types.ts";
