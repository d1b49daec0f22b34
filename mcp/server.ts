import { writeSync } from "node:fs";
import { PassThrough, Writable } from "node:stream";
import { describeEnding, describeStatus, drained, whenClosed } from "../leases/internal.ts";
import type { SupervisedTree, TreeStopOptions } from "../leases/internal.ts";
import { mergeEnvironment } from "../platform/environment.ts";
import type { Reader, Sdk } from "./sdk.ts";
import { Traffic } from "./traffic.ts";
import type { Message, SupervisedStdioParameters } from "./types.ts";

const STDERR_CHARS = 2000;
/** What the SDK's own transport gives a server, after the end of input and again after SIGTERM. */
const SDK_PERIODS = { eofGraceMs: 2000, graceMs: 2000 };

export type Listener = {
  /** `call` is the request that it answers. */
  onMessage(message: Message, call?: Message): void;
  onError(error: Error): void;
  /** A message was too long, so nothing more can be read. */
  onOverflow(): void;
};

/** One run of an MCP server. */
export class Server {
  readonly traffic = new Traffic();
  readonly tree: SupervisedTree;
  /** Resolves once the server has exited and its last output has been read, to a sentence on how it ended. */
  readonly gone: Promise<string>;
  readonly #listener: Listener;

  static async start(
    parameters: SupervisedStdioParameters,
    sdk: Sdk,
    listener: Listener,
  ): Promise<Server> {
    const { supervisor, command, args = [], key, cwd, env: given = {} } = parameters;
    // As Node does for the SDK. A config file often gives a port as a number.
    const asText = (value: unknown): string | undefined =>
      (value as string | undefined)?.toString();
    const variables = Object.entries(given).map(([name, value]) => [name, asText(value)] as const);
    const tree = await supervisor.spawn(command, args.map(String), {
      ...{ ...SDK_PERIODS, ...supervisor.givenPeriods, key, cwd: cwd || undefined },
      env: mergeEnvironment(sdk.getDefaultEnvironment(), Object.fromEntries(variables)),
    });
    return new Server(tree, parameters, sdk, listener);
  }

  private constructor(
    tree: SupervisedTree,
    parameters: SupervisedStdioParameters,
    sdk: Sdk,
    listener: Listener,
  ) {
    this.tree = tree;
    this.#listener = listener;
    tree.stdin.on("error", (error) => listener.onError(error));
    this.gone = this.#describeEnd();
    this.#read(sdk.createReader(parameters.maxBufferSize));
    this.#passOnStderr(parameters.stderr ?? "inherit");
  }

  /** Resolves once the pipe has room for more, or is closed. */
  write(message: Message): Promise<void> {
    this.traffic.noteSent(message);
    return new Promise((resolve) => {
      if (this.tree.stdin.write(`${JSON.stringify(message)}\n`, () => resolve())) resolve();
    });
  }

  /** Resolves once nothing is left of its tree. */
  async stop(options: TreeStopOptions): Promise<void> {
    await this.tree.stop(options);
    await this.gone;
  }

  async #describeEnd(): Promise<string> {
    const { tree } = this;
    const outputClosed = Promise.all([tree.stdout, tree.stderr].map(whenClosed));
    const status = await tree.exited;
    // A launcher can exit while the server that it started is still answering.
    if (status.exitCode === 0) await Promise.race([outputClosed, tree.ended]);
    await drained(outputClosed);
    const how = describeStatus(status) ?? describeEnding(await tree.ended);
    const tail = tree.stderrTail.slice(-STDERR_CHARS).replace(/(?![\n\t])\p{Cc}/gu, "");
    return `Connection closed: the server is gone, as ${how}.${tail && ` Its stderr ended with:\n${tail}`}`;
  }

  #read(reader: Reader): void {
    const deliver = (): void => {
      for (let message; (message = reader.readMessage());) {
        this.#listener.onMessage(message, this.traffic.noteReceived(message));
      }
    };
    this.tree.stdout.on("data", (chunk: Buffer) => {
      if (!this.#attempt(() => reader.append(chunk))) {
        this.#listener.onOverflow();
        return;
      }
      // A line that is no message is an error, and those after it are still read.
      while (!this.#attempt(deliver));
    });
  }

  #passOnStderr(wanted: NonNullable<SupervisedStdioParameters["stderr"]>): void {
    if (wanted instanceof PassThrough) return void this.tree.stderr.pipe(wanted, { end: false });
    const target = wanted === "inherit" ? process.stderr : wanted;
    this.tree.stderr.on("data", (chunk: Buffer) => {
      if (typeof target === "number") this.#attempt(() => writeSync(target, chunk));
      // The server's noise must not end a host whose own stderr has no reader.
      else if (target instanceof Writable && target.writable) {
        target.write(chunk, (error) => error && target.once("error", () => undefined));
      }
    });
  }

  #attempt(step: () => unknown): boolean {
    try {
      step();
      return true;
    } catch (error) {
      this.#listener.onError(error as Error);
      return false;
    }
  }
}
