/** A client's connection, which can outlast many runs of its server. */
import { setImmediate, setTimeout as delay } from "node:timers/promises";
import { Queue, StartError, type TreeStopOptions } from "../leases/internal.ts";
import { errorMessage } from "../platform/errors.ts";
import { claimName } from "./names.ts";
import type { Sdk } from "./sdk.ts";
import { Server } from "./server.ts";
import { SetUp } from "./set-up.ts";
import { CANCELLED } from "./traffic.ts";
import { isRequest, type Message, type SupervisedStdioParameters } from "./types.ts";

/** The pause before a restart doubles with each crash, until a server has stayed up for a while. */
const PAUSE_MS = { first: 250, longest: 30_000 };
const STABLE_MS = 60_000;
const OPENING = ["initialize", "server/discover"];
const CLOSED = { reason: "its MCP client closed the connection" };

export type Client = {
  onMessage(message: Message): void;
  onError(error: Error): void;
  /** The call has been sent, and its server has gone. */
  onLost(call: Message, why: string, { isClosing }: { isClosing: boolean }): void;
  onClose(): void;
};

export class Connection {
  /** The run that takes messages. It is unset from the moment that it has exited, or is being stopped. */
  #server: Server | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #crashCount = 0;
  #earliestStart = 0;
  /** Why it was closed, if its client did not ask for that. */
  #death: string | undefined;
  #closed: Promise<unknown> | undefined;
  #isFinished = false;
  readonly #closing = new AbortController();
  /** Starts and stops run here, and so do the messages that have to wait for them. */
  readonly #steps = new Queue();
  readonly #setUp = new SetUp();
  readonly #name: ReturnType<typeof claimName>;
  readonly #parameters: SupervisedStdioParameters;
  readonly #sdk: Promise<Sdk>;
  readonly #client: Client;

  constructor(parameters: SupervisedStdioParameters, sdk: Promise<Sdk>, client: Client) {
    this.#name = claimName(parameters);
    this.#parameters = { ...parameters, key: this.#name.key };
    this.#sdk = sdk;
    this.#client = client;
  }

  get isOpen(): boolean {
    return !this.#closing.signal.aborted;
  }

  get pid(): number | undefined {
    return this.#server?.tree.pid;
  }

  async open(): Promise<void> {
    await this.#step(() => this.#start()).catch(async (error: unknown) => {
      this.#client.onError(error as Error);
      await this.close();
      throw error;
    });
  }

  /** Only a request starts a server. Anything else is about a run that is over, and is dropped. */
  async send(message: Message): Promise<void> {
    // An answer cannot wait, since a server that is starting may have asked for it.
    const mayPass = this.#steps.isEmpty || message.method === undefined;
    if (this.#server && mayPass) return this.#write(this.#server, message);
    if (!this.isOpen) throw await this.#notConnected();
    const [written] = await this.#step(async () => {
      const isNeeded = this.isOpen && isRequest(message);
      // A run that has died already still takes the call, which then fails with that death's cause.
      const server = this.#server ?? (isNeeded ? await this.#restart() : undefined);
      if (this.isOpen) return [server && this.#write(server, message)];
      throw await this.#notConnected();
    });
    await written;
  }

  /** Resolves once nothing is left of the server's tree. */
  async close(options: TreeStopOptions = CLOSED): Promise<void> {
    this.#closing.abort();
    const stopping = this.#stop(options);
    await (this.#closed ??= this.#step(async () => {
      await Promise.all([stopping, this.#stop(options)]);
      this.#finish();
    }));
  }

  async #start(): Promise<Server> {
    const startedAt = performance.now();
    const server = await Server.start(this.#parameters, await this.#sdk, {
      onMessage: (message, call) => {
        const isOurs = call !== undefined && this.#setUp.takeAnswer(message, call);
        if (call ?? message.method === CANCELLED) this.#watchIdle();
        if (!isOurs) this.#client.onMessage(message);
      },
      onError: (error) => this.#client.onError(error),
      onOverflow: () => void this.close(),
    });
    void server.tree.exited.then(() => {
      if (this.#server !== server) return;
      this.#server = undefined;
      if (performance.now() - startedAt > STABLE_MS) this.#crashCount = 0;
      void this.#step(() => this.#afterDeath(server));
    });
    return (this.#server = server);
  }

  async #restart(): Promise<Server | undefined> {
    const { signal } = this.#closing;
    const pauseMs = Math.max(0, this.#earliestStart - performance.now());
    await delay(pauseMs, undefined, { signal }).catch(() => undefined);
    if (signal.aborted) return undefined;
    try {
      const server = await this.#start();
      if (this.isOpen) await this.#setUp.repeatTo(server);
      return server;
    } catch (error) {
      const wasRunning = !!this.#server;
      await this.#stop({ reason: "it could not be set up again", eofGraceMs: 0 });
      // The death of a server is counted where that is seen, and the next request tries again.
      if (wasRunning || error instanceof StartError) this.#noteCrash();
      throw (await this.#sdk).createError("ConnectionClosed", errorMessage(error));
    }
  }

  async #afterDeath(server: Server): Promise<void> {
    const { calls, questions } = server.traffic;
    const death = await server.gone;
    const isConnecting = [...calls.values()].some(({ method = "" }) => OPENING.includes(method));
    const isClosing = !this.#parameters.restart || isConnecting;
    if (isClosing) this.#closing.abort();
    this.#death = isClosing ? death : undefined;
    this.#noteCrash();
    for (const call of calls.values()) this.#client.onLost(call, death, { isClosing });
    if (!isClosing) {
      // The answer to an old question must not reach a new one that has the same id.
      for (const requestId of questions.keys()) {
        this.#client.onMessage({ jsonrpc: "2.0", method: CANCELLED, params: { requestId } });
      }
      await server.tree.ended;
      return;
    }
    // The calls, and those that wait behind this step, have to fail with their cause before the client fails them with none.
    const finished = this.#steps.drained.then(() => setImmediate()).then(() => this.#finish());
    this.#closed ??= Promise.all([finished, server.tree.ended]);
  }

  async #notConnected(): Promise<Error> {
    return (await this.#sdk).createError("NotConnected", this.#death ?? "Not connected");
  }

  #noteCrash(): void {
    const pauseMs = Math.min(PAUSE_MS.longest, PAUSE_MS.first * 2 ** this.#crashCount++);
    this.#earliestStart = performance.now() + pauseMs;
  }

  #write(server: Server, message: Message): Promise<void> {
    const written = server.write(message);
    this.#watchIdle();
    return written;
  }

  #watchIdle(): void {
    const { idleTimeoutMs } = this.#parameters;
    clearTimeout(this.#idleTimer);
    if (idleTimeoutMs === undefined || !this.#server) return;
    this.#idleTimer = setTimeout(() => {
      if (!this.#steps.isEmpty || !this.#server?.traffic.isQuiet || this.#setUp.hasSubscription)
        return;
      void this.#step(() => this.#stop({ reason: `it had had no call for ${idleTimeoutMs} ms` }));
    }, idleTimeoutMs).unref();
  }

  #step<T>(step: () => Promise<T>): Promise<T> {
    return this.#steps.run(step).finally(() => this.#watchIdle());
  }

  async #stop(options: TreeStopOptions): Promise<void> {
    const server = this.#server;
    this.#server = undefined;
    await server?.stop(options);
  }

  #finish(): void {
    if (this.#isFinished) return;
    this.#isFinished = true;
    this.#name.release();
    this.#client.onClose();
  }
}
