import { splitWrittenLine } from "./windows/quoting.ts";

/**
 * On Windows a line becomes its words: a Unix shell's rules would eat the backslashes of its paths,
 * and ACPX refuses a line there. Elsewhere it stays as it is, since ACPX's records hold it so.
 */
export function splitOnWindows(command: string | string[]): string | string[] {
  return process.platform === "win32" && typeof command === "string"
    ? splitWrittenLine(command)
    : command;
}
