import { constants } from "node:os";
import { signals } from "signal-exit/signals";
import { errorMessage } from "../platform/errors.ts";
import { catchRareSignals, ignoreSignal } from "../platform/rare-signals.ts";
import type { Platform } from "../platform/types.ts";
import { PASSED_ON } from "./forward.ts";
import { discardOutput } from "./held-output.ts";
import { channelFd, report, request } from "./host.ts";
import { warn } from "./output.ts";
import type { WrapperSettings } from "./protocol.ts";
import { STDIN } from "./stdio.ts";
import type { Job } from "./terminal.ts";

/** The tree gets these as they came. */
const TERMINATING: NodeJS.Signals[] = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"];
/** SIGTRAP can be a true fault, which Node's listeners would catch for ever. */
const FATAL = [...signals, "SIGPROF" as const].filter(
  (signal) => ![...TERMINATING, ...PASSED_ON, "SIGTRAP"].includes(signal),
);

/** Turns all that should end the tree, or would have killed the wrapper, into a request for teardown. */
export class Endings {
  /** Set by an ending that does not wait for the tree to end by itself. */
  signal: NodeJS.Signals | undefined;
  readonly #begun = Promise.withResolvers<undefined>();
  readonly #hurried = Promise.withResolvers<undefined>();

  /** Resolves at the first ending. */
  get begun(): Promise<undefined> {
    return this.#begun.promise;
  }

  /** Resolves once `signal` is set. */
  get hurried(): Promise<undefined> {
    return this.#hurried.promise;
  }

  hurry(signal: NodeJS.Signals = "SIGTERM"): void {
    this.signal ??= signal;
    this.#begun.resolve(undefined);
    this.#hurried.resolve(undefined);
  }

  watchSignals(ignored: readonly number[], job: Job | undefined): void {
    for (const signal of TERMINATING.filter((each) => !PASSED_ON.includes(each))) {
      if (ignored.includes(constants.signals[signal])) continue;
      process.on(signal, () => job?.mayBeFromKeyboard(signal) || this.hurry(signal));
      if (request) process.on(signal, () => report({ type: "told" }));
    }
    for (const signal of FATAL) process.on(signal, () => this.hurry());
    catchRareSignals(() => this.hurry(), ignored);
    ignored.forEach(ignoreSignal);
    process.on("uncaughtException", (error) => {
      warn(errorMessage(error));
      this.hurry();
    });
  }

  /** A signal that came with the command's exit is heard only in the event loop's next round. */
  hearSignals(): Promise<void> {
    return new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
  }

  watchClient(platform: Platform, { parentPid, eofGraceMs }: WrapperSettings): void {
    const begin = (): void => this.#begun.resolve(undefined);
    const onHostGone = (): void => {
      discardOutput();
      if ((request?.eofGraceMs ?? eofGraceMs) === undefined) this.hurry();
      begin();
    };
    if (!platform.watchParent(parentPid, onHostGone)) {
      throw new Error("the parent process is gone, so nothing was started");
    }
    if (request) platform.watchHangUp?.(channelFd, onHostGone);
    if (eofGraceMs === undefined || platform.watchHangUp?.(STDIN, begin)) return;
    warn(
      "--eof-grace-ms cannot see the end of input: stdin is not a pipe or a socket that can be watched here",
    );
  }
}
