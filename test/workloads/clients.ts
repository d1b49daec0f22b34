/** The clients that talk to a started server. */
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { createRequire } from "node:module";
import { modulesOf } from "../programs/npm.ts";

export const MODULES = modulesOf("workloads");
export const bin = (name) => join(MODULES, ".bin", name);

export async function connectMcp({ stdin, stdout, stderr }) {
  stderr.resume();
  const client = new Client({ name: "test", version: "1.0.0" });
  // Despite its name, this is the SDK's transport over any two streams.
  await client.connect(new StdioServerTransport(stdout, stdin));
  return client;
}

/** With the library that VS Code uses. */
export function connectLsp({ stdin, stdout }) {
  const rpc = createRequire(`${MODULES}/`)("vscode-jsonrpc/node");
  const connection = rpc.createMessageConnection(
    new rpc.StreamMessageReader(stdout),
    new rpc.StreamMessageWriter(stdin),
  );
  connection.listen();
  return connection;
}
