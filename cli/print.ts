import { styleText } from "node:util";
import type { LifecycleEvent } from "../leases/internal.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import { escapeControls } from "../platform/escape.ts";
import { EXIT } from "./exit.ts";

const [CLEAR, WRAP_OFF, WRAP_ON] = ["\x1b[H\x1b[J", "\x1b[?7l", "\x1b[?7h"];

// Neither must cut a clean-up short. A reader that has seen enough, such as `head`, is no failure.
process.stderr.on("error", () => undefined);
process.stdout
  .on("error", () => undefined)
  .once("error", (error) => {
    if (errorCode(error) === "EPIPE") return;
    warn(`The output could not be written (${errorMessage(error)}). Send it somewhere else.`);
    process.once("exit", () => (process.exitCode = EXIT.failed));
  });

/** Plain under `NO_COLOR`, and when stdout is not a terminal. */
export function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return styleText(style, text, { stream: process.stdout });
}

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(""));
}

/** Replaces what the terminal shows. What does not fit is cut, except the last line. */
export function printScreen(lines: string[]): void {
  const room = Math.max(3, (process.stdout.rows || 24) - 1);
  const shown =
    lines.length > room ? [...lines.slice(0, room - 2), "…", ...lines.slice(-1)] : lines;
  process.stdout.write(`${CLEAR}${WRAP_OFF}${shown.join("\n")}\n${WRAP_ON}`);
}

export function printJson(value: object): void {
  print(escapeControls(JSON.stringify({ version: 1, ...value }, undefined, 2), "\n"));
}

export function warn(message: string): void {
  process.stderr.write(`acpx-lifecycle: ${escapeControls(message, "\n\t")}\n`);
}

export function warnOfProblem(event: LifecycleEvent): void {
  if (event.type === "problem") warn(event.reason);
  if (event.type === "archived") warn(`The old record is kept in ${event.path}: ${event.reason}.`);
}
