import { PassThrough } from "node:stream";
import * as z from "zod";
import { delay, parseInput } from "../leases/internal.ts";
import { Connection } from "./connection.ts";
import { loadSdk, type Sdk } from "./sdk.ts";
import { CANCELLED } from "./traffic.ts";
import { isRequest, type Message, type SupervisedStdioParameters } from "./types.ts";

/** JSON-RPC's code for a connection that has closed, in MCP. */
const CONNECTION_CLOSED = -32000;
/** Marks the parameters that version 2 of the SDK copies, to try a server out in a second transport. */
const FOR_PROBE = Symbol("for a probe");

const ownParameters = z.object({
  idleTimeoutMs: delay.positive().optional(),
  restart: z.boolean().optional(),
});

/** The SDK's `StdioClientTransport`, for a server whose whole tree ends with the connection. */
export class SupervisedStdioTransport {
  onclose?(): void;
  onerror?(error: Error): void;
  onmessage?(message: Message): void;
  /** There from the start if `stderr` is "pipe", so that none of it is missed. */
  readonly stderr: PassThrough | null;
  #connection: Connection | undefined;
  #hasVersion2Client = false;
  /** By id, the calls of such a client that are in flight. */
  readonly #calls = new Map<unknown, PromiseWithResolvers<undefined>>();
  readonly #parameters: SupervisedStdioParameters;

  constructor(parameters: SupervisedStdioParameters) {
    const { supervisor, stderr } = parameters as Partial<SupervisedStdioParameters>;
    if (typeof supervisor?.spawn !== "function") {
      throw new TypeError(
        "SupervisedStdioTransport needs a supervisor. Give it the result of " +
          '"await createSupervisor({ stateDir })", from "acpx-lifecycle/leases".',
      );
    }
    parseInput(ownParameters, parameters, "parameters for SupervisedStdioTransport");
    this.#parameters = parameters;
    this.stderr = stderr === "pipe" || stderr === "overlapped" ? new PassThrough() : null;
  }

  /** The server's, while it runs. */
  get pid(): number | null {
    return this.#connection?.pid ?? null;
  }

  async start(): Promise<void> {
    if (this.#connection?.isOpen) {
      throw new Error("This transport is already started: a client's connect() does that.");
    }
    const sdk = this.#loadSdk();
    const parameters = { ...this.#parameters, stderr: this.stderr ?? this.#parameters.stderr };
    this.#connection = new Connection(parameters, sdk, {
      onMessage: (message) => {
        if (message.method === undefined) this.#settle(message.id);
        this.onmessage?.(message);
      },
      onError: (error) => this.onerror?.(error),
      onLost: (call, why, { isClosing }) =>
        void sdk.then((loaded) => this.#fail(loaded, call, why, isClosing)),
      onClose: () => {
        for (const id of this.#calls.keys()) this.#settle(id);
        this.stderr?.end();
        this.onclose?.();
      },
    });
    await this.#connection.open();
  }

  /** Under a client of version 2, a call's promise lasts until its answer, since only that can give it an `SdkError`. */
  async send(message: Message): Promise<void> {
    if (!this.#connection)
      throw (await this.#loadSdk()).createError("NotConnected", "Not connected");
    if (message.method === CANCELLED) this.#settle(message.params?.requestId);
    // Such a client numbers its calls. Its streams have names, and it waits for their sending.
    if (!this.#hasVersion2Client || !isRequest(message) || typeof message.id !== "number") {
      return this.#connection.send(message);
    }
    const call = Promise.withResolvers<undefined>();
    this.#calls.set(message.id, call);
    this.#connection.send(message).catch(call.reject);
    await call.promise.finally(
      () => this.#calls.get(message.id) === call && this.#calls.delete(message.id),
    );
  }

  /** Resolves once nothing is left of the server's tree. */
  async close(): Promise<void> {
    await this.#connection?.close();
  }

  /** Only a client of version 2 calls this. */
  setSupportedProtocolVersions(): void {
    this.#hasVersion2Client = true;
  }

  /**
   * Version 2 of the SDK asks a second process for its protocol versions, since some servers exit at
   * that question. It does so only for a transport that has this and `_dispose`.
   */
  get _serverParams(): SupervisedStdioParameters {
    return Object.assign({ [FOR_PROBE]: true }, this.#parameters, { restart: false });
  }

  /** Ends such a second process, which has nothing to save. */
  async _dispose(): Promise<void> {
    await this.#connection?.close({
      reason: "it was only asked for its protocol versions",
      eofGraceMs: 0,
    });
  }

  #loadSdk(): Promise<Sdk> {
    return loadSdk({ isVersion2: this.#isVersion2 });
  }

  get #isVersion2(): boolean {
    return this.#hasVersion2Client || FOR_PROBE in this.#parameters;
  }

  #settle(id: unknown): void {
    this.#calls.get(id)?.resolve(undefined);
  }

  /** The SDK would fail the call too, but with no cause. Version 2 has its own words for a lost probe or stream. */
  #fail(sdk: Sdk, { id }: Message, message: string, isClosing: boolean): void {
    const call = this.#calls.get(id);
    if (call) call.reject(sdk.createError("ConnectionClosed", message));
    else if (!this.#isVersion2 || !isClosing) {
      this.onmessage?.({ jsonrpc: "2.0", id, error: { code: CONNECTION_CLOSED, message } });
    }
  }
}
