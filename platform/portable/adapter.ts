import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { constants } from "node:os";
import type { Command, ExitStatus, OwnChild } from "../types.ts";

/** Not the lease id, which a wrapper nested inside a session shares with the whole session. */
export const TREE_VARIABLE = "ACPX_WRAPPER_TREE";

export type MarkedAdapter = {
  pid: number;
  adapter: OwnChild;
  /** Its value of `TREE_VARIABLE`. */
  marker: string;
  exited: Promise<ExitStatus>;
  /** From then on, its pid may go to a stranger. */
  wasCollected: () => boolean;
};

/** Starts a command with a variable that its descendants will inherit. */
export async function startMarked(command: Command, inTerminal = false): Promise<MarkedAdapter> {
  const marker = randomUUID();
  const adapter = spawn(command[0], command.slice(1), {
    stdio: "inherit",
    detached: !inTerminal,
    env: { ...process.env, [TREE_VARIABLE]: marker },
  });
  const exited = new Promise<ExitStatus>((resolve) => {
    adapter.once("exit", (code, signal) => {
      resolve(signal ? { signal: constants.signals[signal] } : { code: code ?? 0 });
    });
  });
  await once(adapter, "spawn");
  const wasCollected = (): boolean => (adapter.exitCode ?? adapter.signalCode) !== null;
  return { pid: Number(adapter.pid), adapter, marker, exited, wasCollected };
}
