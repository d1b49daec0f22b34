import "../leases/not-bundled.ts";

export { SupervisedStdioTransport, type SupervisedStdioParameters } from "./transport.ts";
