/** Touching `process.stdout` or `process.stderr` could make a pipe non-blocking for the adapter too. */
import { writeSync } from "node:fs";
import { WRAPPER_NAME } from "./protocol.ts";

export function print(text: string): void {
  writeSync(1, text);
}

export function warn(message: string): void {
  try {
    writeSync(2, `${WRAPPER_NAME}: ${message}\n`);
  } catch {
    // The parent, who would have read it, is gone.
  }
}
