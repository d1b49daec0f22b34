import { constants } from "node:os";
import type { ExitStatus } from "./types.ts";

/** Ends this process with the given status, dying by the signal if it is one. */
export function exitWith(status: ExitStatus): never {
  if ("code" in status) process.exit(status.code);

  const [name] = Object.entries(constants.signals).find(([, n]) => n === status.signal) ?? [];
  if (name && name !== "SIGKILL") {
    // Removing a signal's last listener restores its default action, even where Node ignores it.
    process.on(name, () => undefined).removeAllListeners(name);
  }
  process.kill(process.pid, status.signal);
  // Pid 1 survives its own signals.
  process.exit(128 + status.signal);
}
