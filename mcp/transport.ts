import { writeSync } from "node:fs";
import { PassThrough, Writable, type Readable } from "node:stream";
import {
  getDefaultEnvironment,
  type StdioServerParameters,
} from "@modelcontextprotocol/sdk/client/stdio.js";
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ErrorCode, type JSONRPCMessage, type RequestId } from "@modelcontextprotocol/sdk/types.js";
import {
  describeEnding,
  describeStatus,
  drained,
  whenClosed,
  type SupervisedTree,
  type Supervisor,
} from "../leases/internal.ts";
import { mergeEnvironment } from "../platform/environment.ts";

const STDERR_CHARS = 2000;

export type SupervisedStdioParameters = StdioServerParameters & {
  supervisor: Supervisor;
  /** Names the server in `ps`, `stop` and `history`. Default: the program. */
  key?: string;
};

/** The SDK's `StdioClientTransport`, for a server whose whole tree ends with the connection. */
export class SupervisedStdioTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** There from the start if `stderr` is "pipe", so that none of it is missed. */
  readonly stderr: PassThrough | null;
  #starting: Promise<SupervisedTree> | undefined;
  #tree: SupervisedTree | undefined;
  #closed: Promise<void> | undefined;
  #isClosing = false;
  /** How the server died, if nobody asked it to. */
  #death: string | undefined;
  readonly #unanswered = new Set<RequestId>();
  readonly #parameters: SupervisedStdioParameters;

  constructor(parameters: SupervisedStdioParameters) {
    const { supervisor, stderr } = parameters as Partial<SupervisedStdioParameters>;
    if (typeof supervisor?.spawn !== "function") {
      throw new TypeError(
        "SupervisedStdioTransport needs a supervisor. Give it the result of " +
          '"await createSupervisor({ stateDir })", from "acpx-lifecycle/leases".',
      );
    }
    this.#parameters = parameters;
    this.stderr = stderr === "pipe" || stderr === "overlapped" ? new PassThrough() : null;
  }

  /** The server's, while it runs. */
  get pid(): number | null {
    return this.#tree?.pid ?? null;
  }

  async start(): Promise<void> {
    if (this.#starting) {
      throw new Error("This transport has been started already: a client's connect() does that.");
    }
    const { supervisor, command, args, key, cwd, env: given = {} } = this.#parameters;
    const env = mergeEnvironment(getDefaultEnvironment(), given);
    this.#starting = supervisor.spawn(command, args, { key, cwd: cwd || undefined, env });
    const tree = await this.#starting.catch((error: unknown) => {
      this.onerror?.(error as Error);
      this.stderr?.end();
      this.onclose?.();
      throw error;
    });
    this.#tree = tree;
    this.#closed = this.#follow(tree);
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const tree = this.#isClosing ? undefined : this.#tree;
    if (!tree) throw new Error(this.#death ?? "Not connected");
    if ("method" in message && "id" in message) this.#unanswered.add(message.id);
    if ("method" in message && message.method === "notifications/cancelled") {
      this.#unanswered.delete(message.params?.requestId as RequestId);
    }
    // A write to a server that has died fails without a word, since its death says more.
    await new Promise((resolve) => tree.stdin.write(serializeMessage(message), resolve));
  }

  /** Resolves once nothing is left of the server's tree. */
  async close(): Promise<void> {
    this.#isClosing = true;
    const tree = await this.#starting?.catch(() => undefined);
    await tree?.stop({ reason: "its MCP client closed the connection" });
    await this.#closed;
  }

  async #follow(tree: SupervisedTree): Promise<void> {
    const outputClosed = Promise.all([tree.stdout, tree.stderr].map(whenClosed));
    this.#readMessages(tree.stdout);
    this.#passOn(tree.stderr);
    const status = await tree.exited;
    await drained(outputClosed);
    this.#tree = undefined;
    if (!this.#isClosing) {
      const how = describeStatus(status) ?? describeEnding(await tree.ended);
      const tail = tree.stderrTail.slice(-STDERR_CHARS).replace(/(?![\n\t])\p{Cc}/gu, "");
      this.#failRequests(
        `Connection closed: the server is gone, as ${how}.${tail && ` Its stderr ended with:\n${tail}`}`,
      );
    }
    this.onclose?.();
  }

  /** The SDK would fail them too, but with no cause. */
  #failRequests(message: string): void {
    this.#death = message;
    for (const id of this.#unanswered) {
      this.onmessage?.({
        jsonrpc: "2.0",
        id,
        error: { code: ErrorCode.ConnectionClosed, message },
      });
    }
  }

  #readMessages(stdout: Readable): void {
    const buffer = new ReadBuffer({ maxBufferSize: this.#parameters.maxBufferSize });
    stdout.on("data", (chunk: Buffer) => {
      if (!this.#attempt(() => buffer.append(chunk))) return void this.close();
      // A line that is no message is an error, and those after it are still read.
      while (!this.#attempt(() => this.#deliver(buffer)));
    });
  }

  #deliver(buffer: ReadBuffer): void {
    for (let message; (message = buffer.readMessage());) {
      if (!("method" in message) && message.id !== undefined) this.#unanswered.delete(message.id);
      this.onmessage?.(message);
    }
  }

  #passOn(stderr: Readable): void {
    const { stderr: wanted = "inherit" } = this.#parameters;
    if (this.stderr) return void stderr.pipe(this.stderr);
    const target = wanted === "inherit" ? process.stderr : wanted;
    stderr.on("data", (chunk: Buffer) => {
      if (typeof target === "number") this.#attempt(() => writeSync(target, chunk));
      // The server's noise must not end a host whose own stderr has no reader.
      else if (target instanceof Writable && target.writable)
        target.write(chunk, ignoreFailure(target));
    });
  }

  #attempt(step: () => unknown): boolean {
    try {
      step();
      return true;
    } catch (error) {
      this.onerror?.(error as Error);
      return false;
    }
  }
}

function ignoreFailure(stream: Writable): (error?: Error | null) => void {
  return (error) => error && stream.once("error", () => undefined);
}
