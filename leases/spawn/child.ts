/** A supervised tree in the shape of a `ChildProcess`, for an SDK whose hook wants one at once. */
import type { ChildProcess, Serializable } from "node:child_process";
import { addAbortListener, EventEmitter } from "node:events";
import { PassThrough, type Readable, type Writable } from "node:stream";
import { whenClosed } from "../start/relay.ts";
import type { SpawnPlan } from "./options.ts";
import { errnoOf, isPipe, nameSignal, type Spawned, type SupervisedTree } from "./tree.ts";

/** The child emits `spawn`, `exit`, `close` and `error`, and with an IPC channel `message` and `disconnect`. */
export class SupervisedChild<Unpiped extends null = never> extends EventEmitter {
  /** The command's. It is known only from the `spawn` event on. */
  pid: number | undefined;
  exitCode: number | null = null;
  signalCode: NodeJS.Signals | null = null;
  killed = false;
  connected: boolean;
  readonly spawnfile: string;
  readonly spawnargs: string[];
  readonly stdin: Writable | Unpiped;
  readonly stdout: Readable | Unpiped;
  readonly stderr: Readable | Unpiped;
  /** Pipes beyond the first three are added at the `spawn` event. */
  readonly stdio: (Readable | Writable | null)[];
  /** Resolves at the `spawn` event, or to undefined if the command could not be started. */
  readonly tree: Promise<SupervisedTree<null> | undefined>;
  readonly #spawned: Promise<Spawned | undefined>;

  constructor({ request, signal }: SpawnPlan, spawning: Promise<Spawned>) {
    super();
    const streams = [0, 1, 2].map((fd) => (isPipe(request.stdio[fd]) ? new PassThrough() : null));
    const [stdin = null, stdout = null, stderr = null] = (this.stdio = streams);
    this.stdin = stdin as Writable | Unpiped;
    this.stdout = stdout as Readable | Unpiped;
    this.stderr = stderr as Readable | Unpiped;
    this.spawnfile = request.command[0];
    this.spawnargs = [...request.command];
    this.connected = request.stdio.includes("ipc");
    this.#spawned = spawning.catch(() => undefined);
    this.tree = this.#spawned.then((spawned) => spawned?.tree);

    const closed = Promise.all([stdout, stderr].flatMap((each) => (each ? whenClosed(each) : [])));
    const ended = spawning.then(
      (spawned) => this.#follow(spawned, signal, [stdin, stdout, stderr]),
      (error: unknown) => this.#fail(error, signal),
    );
    void ended.then(async () => {
      stdin?.destroy();
      // As Node does, so that output which nobody reads does not hold back `close`.
      for (const each of [stdout, stderr]) if (each?.readableFlowing === null) each.resume();
      await closed;
      this.#announce("close", this.exitCode, this.signalCode);
    });
  }

  /** Signals the command, as soon as it has started. What it has left is stopped once it has exited. */
  kill(signal: NodeJS.Signals | number = "SIGTERM"): boolean {
    const name = signal === 0 ? undefined : nameSignal(signal);
    if ((this.exitCode ?? this.signalCode) !== null) return false;
    if (name === undefined) return true;
    // eslint-disable-next-line no-restricted-properties -- this is a tree's, which sends only on proof
    void this.tree.then((tree) => tree?.kill(name));
    return (this.killed = true);
  }

  send(message: Serializable, callback?: (error: Error | null) => void): boolean {
    if (!this.connected)
      throw new Error('It has no open IPC channel. Give "ipc" in stdio for one.');
    this.#withChild((child) => child.send(message, callback));
    return true;
  }

  disconnect(): void {
    this.connected = false;
    this.#withChild((child) => child.connected && child.disconnect());
  }

  /** Does nothing, since a tree keeps its host running until it has ended. */
  ref(): void {}

  /** Does nothing, since a tree cannot outlive its host. */
  unref(): void {}

  [Symbol.dispose](): void {
    void this.tree.then((tree) => tree?.stop({ eofGraceMs: 0 }));
  }

  async #follow(
    { tree, wrapper: { child } }: Spawned,
    signal: AbortSignal | undefined,
    [stdin, stdout, stderr]: (PassThrough | null)[],
  ): Promise<void> {
    this.pid = tree.pid;
    this.stdio.push(...tree.stdio.slice(3));
    if (stdin && tree.stdin) {
      const input = stdin.pipe(tree.stdin).on("error", (error) => stdin.destroy(error));
      stdin.on("error", () => undefined).once("close", () => input.end());
    }
    for (const [from, to] of [
      [tree.stdout, stdout],
      [tree.stderr, stderr],
    ] as const) {
      if (from && to) from.pipe(to).once("close", () => from.destroy());
    }
    child.on("message", (...message) => this.emit("message", ...message));
    child.once("disconnect", () => ((this.connected = false), this.emit("disconnect")));
    const onAbort = (): void => {
      this.killed = true;
      this.#announce("error", abortError(signal));
    };
    const listener = signal && addAbortListener(signal, onAbort);
    this.#announce("spawn");

    const status = await tree.exited;
    listener?.[Symbol.dispose]();
    this.exitCode = status.exitCode ?? null;
    // A command whose wrapper was killed leaves no status, and has been killed in turn.
    this.signalCode =
      this.exitCode === null ? ((status.signal ?? "SIGKILL") as NodeJS.Signals) : null;
    this.#announce("exit", this.exitCode, this.signalCode);
  }

  #fail(error: unknown, signal: AbortSignal | undefined): void {
    this.exitCode = errnoOf(error);
    for (const output of this.stdio.slice(1)) (output as PassThrough | null)?.end();
    this.#announce("error", signal?.aborted ? abortError(signal) : error);
  }

  #withChild(use: (child: ChildProcess) => unknown): void {
    void this.#spawned.then((spawned) => spawned && use(spawned.wrapper.child));
  }

  /** Outside any promise, so that a listener which throws does so as it would with Node's own. */
  #announce(event: string, ...values: unknown[]): void {
    process.nextTick(() => this.emit(event, ...values));
  }
}

function abortError(signal: AbortSignal | undefined): Error {
  const error = new Error("The operation was aborted", { cause: signal?.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}
