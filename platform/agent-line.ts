import { splitWrittenLine } from "./windows/quoting.ts";

/** On Windows, ACPX refuses a command that is given as one line. */
export const NEEDS_ARGV = process.platform === "win32";

/**
 * There a line becomes its words, by rules that keep the backslashes of its paths. Elsewhere it
 * stays as it is, since ACPX's records hold it so.
 */
export function splitOnWindows(command: string | string[]): string | string[] {
  return NEEDS_ARGV && typeof command === "string" ? splitWrittenLine(command) : command;
}
