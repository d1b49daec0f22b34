import { onExit } from "signal-exit";
import { errorMessage } from "../platform/errors.ts";
import { warn } from "./output.ts";

const FORWARDED: NodeJS.Signals[] = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"];

export type Endings = {
  /** The signal that the tree should get, once the first ending has come. */
  first: Promise<NodeJS.Signals>;
  end: () => void;
  /** Stops listening for fatal signals, so that the wrapper can die by one. */
  release: () => void;
};

/** Turns whatever would have killed the wrapper into a request for teardown. */
export function listenForEndings(): Endings {
  const { promise: first, resolve } = Promise.withResolvers<NodeJS.Signals>();
  const end = (): void => resolve("SIGTERM");

  for (const signal of FORWARDED) process.on(signal, () => resolve(signal));
  // Without a listener, this signal opens Node's inspector.
  process.on("SIGUSR1", () => undefined);
  process.on("uncaughtException", (error) => {
    warn(errorMessage(error));
    end();
  });
  // Every other fatal signal. Returning true keeps the wrapper alive for the teardown.
  const release = onExit(() => {
    end();
    return true;
  });
  return { first, end, release };
}
