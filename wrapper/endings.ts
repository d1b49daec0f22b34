import { signals } from "signal-exit/signals";
import { errorMessage } from "../platform/errors.ts";
import { catchRareSignals } from "../platform/rare-signals.ts";
import type { Platform } from "../platform/types.ts";
import { CHANNEL_FD } from "./channel.ts";
import { request } from "./host.ts";
import { warn } from "./output.ts";
import type { WrapperSettings } from "./protocol.ts";
import { STDIN } from "./stdio.ts";

const FORWARDED: NodeJS.Signals[] = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"];
/** SIGTRAP can be a true fault, which Node's listeners would catch for ever. */
const FATAL = [...signals.filter((signal) => signal !== "SIGTRAP"), "SIGPROF"];

export type Endings = {
  /** The signal that the tree should get, once the first ending has come. */
  first: Promise<NodeJS.Signals>;
  end: () => void;
};

/** Turns all that should end the tree, or would have killed the wrapper, into a request for teardown. */
export function listenForEndings(platform: Platform, settings: WrapperSettings): Endings {
  const { promise: first, resolve } = Promise.withResolvers<NodeJS.Signals>();
  const end = (): void => resolve("SIGTERM");

  // The first listener to resolve wins.
  for (const signal of FORWARDED) process.on(signal, () => resolve(signal));
  for (const signal of FATAL) process.on(signal, end);
  catchRareSignals(end);
  // Without a listener, this signal opens Node's inspector.
  process.on("SIGUSR1", () => undefined);
  process.on("uncaughtException", (error) => {
    warn(errorMessage(error));
    end();
  });

  if (!platform.watchParent(settings.parentPid, end)) {
    throw new Error("the parent process is gone, so nothing was started");
  }
  if (request) platform.watchHangUp?.(CHANNEL_FD, end);
  if (settings.eofGraceMs !== undefined) watchInput(platform, settings.eofGraceMs, end);
  return { first, end };
}

function watchInput(platform: Platform, eofGraceMs: number, end: () => void): void {
  if (platform.watchHangUp?.(STDIN, () => setTimeout(end, eofGraceMs))) return;
  warn("--eof-grace-ms has no effect: stdin is not a pipe or a socket that can be watched here");
}
