/** Touching `process.stdout` or `process.stderr` could make a pipe non-blocking for the adapter too. */
import { existsSync, writeSync } from "node:fs";
import { escapeControls } from "../platform/escape.ts";
import { report, request } from "./host.ts";
import { WRAPPER_NAME } from "./protocol.ts";

export function print(text: string): void {
  writeSync(1, text);
}

/** A host with a channel learns the facts there, and its stderr holds the command's bytes alone. */
export function warn(message: string, { evenWithChannel = false, usage = "" } = {}): void {
  if (request && !evenWithChannel) return;
  try {
    writeSync(2, `${WRAPPER_NAME}: ${escapeControls(message)}\n${usage && `${usage}\n`}`);
  } catch {
    // The parent, who would have read it, is gone.
  }
}

/** Ends the wrapper for a reason of its own, where no errno of the command's tells why. */
export function fail(problem: string, code: number, usage?: string): never {
  report({ type: "failed", problem });
  warn(problem, { usage });
  process.exit(code);
}

/** What stands in a program's place may be `TOKEN=abc`, or a whole command with its secrets. */
export function withoutSecrets(program: string): string {
  return existsSync(program) ? program : program.replace(/([=\s]).+/s, "$1…");
}
