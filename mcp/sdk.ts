/** What the transport takes from the MCP SDK, in whichever of its two versions the host has. */
import { errorCode } from "../platform/errors.ts";
import type { Message } from "./types.ts";

export type Reader = { append(chunk: Buffer): void; readMessage(): Message | null };

export type Sdk = {
  createReader(maxBufferSize: number | undefined): Reader;
  getDefaultEnvironment(): Record<string, string>;
  /** The error for a message that has no server to go to, or a call whose server has gone. */
  createError(kind: "NotConnected" | "ConnectionClosed", message: string): Error;
};

/** With both installed, a client that has not shown itself to be of version 2 gets version 1. */
export async function loadSdk({ isVersion2 }: { isVersion2: boolean }): Promise<Sdk> {
  for (const load of isVersion2 ? [loadVersion2, loadVersion1] : [loadVersion1, loadVersion2]) {
    const sdk = await load().catch((error: unknown) => {
      if (errorCode(error) !== "ERR_MODULE_NOT_FOUND") throw error;
    });
    if (sdk) return sdk;
  }
  throw new Error(
    "SupervisedStdioTransport needs the MCP SDK. Install @modelcontextprotocol/client or " +
      "@modelcontextprotocol/sdk beside acpx-lifecycle.",
  );
}

async function loadVersion1(): Promise<Sdk> {
  const { getDefaultEnvironment } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { ReadBuffer } = await import("@modelcontextprotocol/sdk/shared/stdio.js");
  return {
    getDefaultEnvironment,
    createReader: (maxBufferSize) => new ReadBuffer({ maxBufferSize }),
    createError: (_, message) => new Error(message),
  };
}

async function loadVersion2(): Promise<Sdk> {
  const { getDefaultEnvironment } = await import("@modelcontextprotocol/client/stdio");
  const { ReadBuffer, SdkError, SdkErrorCode } = await import("@modelcontextprotocol/client");
  return {
    getDefaultEnvironment,
    createReader: (maxBufferSize) => new ReadBuffer({ maxBufferSize }),
    createError: (kind, message) => new SdkError(SdkErrorCode[kind], message),
  };
}
