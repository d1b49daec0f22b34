/** These name no type of the SDK's, since a host has only one of its two versions. */
import type { IOType } from "node:child_process";
import type { Stream } from "node:stream";
import type { Supervisor } from "../leases/internal.ts";

export type RequestId = string | number;

/** A JSON-RPC message. A request has a method and an id, a notification no id, and an answer no method. */
export type Message = {
  jsonrpc: "2.0";
  id?: RequestId;
  method?: string;
  params?: Record<string, unknown>;
  result?: Record<string, unknown>;
  error?: { code: number; message: string };
};

export type SupervisedStdioParameters = {
  supervisor: Supervisor;
  command: string;
  args?: string[];
  /** On top of the few variables that the SDK takes to be safe. */
  env?: Record<string, string>;
  cwd?: string;
  /** Default "inherit". */
  stderr?: IOType | Stream | number;
  /** The longest message that is read, in bytes. */
  maxBufferSize?: number;
  /** Names the server in `ps`, `stop` and `history`. Default: "mcp:" and its script or package. */
  key?: string;
  /** A server that has had no call for this long is stopped, and starts again at the next request. */
  idleTimeoutMs?: number;
  /** A server that has crashed starts again at the next request. */
  restart?: boolean;
};

export function isRequest(
  message: Message,
): message is Message & { id: RequestId; method: string } {
  return message.method !== undefined && message.id !== undefined;
}
