import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { leaveSink } from "../../platform/sink.ts";
import { settlesWithin } from "../timing.ts";

/** How long to wait for a pipe to close, if a process that lives on may be holding it, and if not. */
export const DRAIN_MS = { perhapsHeld: 50, free: 1000 };

/**
 * A command's output, held for a reader who comes late. Node would throw it away once the wrapper
 * exits, and a kept daemon could hold it open for ever.
 */
export class Relay extends Readable {
  /** Called if its reader destroys it while the pipe is open. */
  onAbandon: (() => void) | undefined;
  #isDraining = false;
  readonly #source: Readable;
  readonly #sourceClosed: Promise<unknown>;

  /** While nobody reads, only the last `unreadLimit` bytes are held, so that no write blocks. */
  constructor(source: Readable, unreadLimit?: number) {
    super();
    this.#source = source;
    this.#sourceClosed = whenClosed(source).then(() => this.push(null));
    source.on("data", (chunk: Buffer) => {
      if (this.push(chunk) || this.#isDraining) return;
      if (unreadLimit === undefined || this.readableFlowing !== null) source.pause();
      else if (this.readableLength > unreadLimit) this.read(this.readableLength - unreadLimit);
    });
  }

  /** Takes in what is left in the pipe, then ends. For when the command is gone. */
  async drain(limitMs: number, isHeldByDaemon: boolean): Promise<void> {
    this.#isDraining = true;
    this.#source.resume();
    await drained(this.#sourceClosed, limitMs);
    if (isHeldByDaemon && !this.#source.destroyed) leaveSink(this.#source);
    this.#source.destroy();
  }

  override _read(): void {
    this.#source.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#source.destroyed) this.onAbandon?.();
    this.#source.destroy();
    done(error);
  }
}

/** A pipe that fails has ended too. */
export function whenClosed(stream: Readable): Promise<unknown> {
  return new Promise((resolve) => stream.on("error", () => undefined).once("close", resolve));
}

/** Waits until all that a dead process wrote has been read, though another may hold the pipe. */
export async function drained(
  closed?: Promise<unknown>,
  limitMs = DRAIN_MS.perhapsHeld,
): Promise<void> {
  if (closed && (await settlesWithin(closed, limitMs))) return;
  // Two turns of the event loop hold a whole round of reading, however busy the machine is.
  await setImmediate();
  await setImmediate();
}
