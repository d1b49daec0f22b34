import type { Command } from "./types.ts";

const IS_WINDOWS = process.platform === "win32";

/** Whether a text has anything in it that means more to this system's shell than a program's name. */
export function looksLikeScript(text: string): boolean {
  return /[\s|&;<>()$`*?[\]{}'"]/.test(text) || (!IS_WINDOWS && text.includes("\\"));
}

export function shellCommand(script: string): Command {
  return IS_WINDOWS ? ["cmd.exe", "/d", "/s", "/c", `"${script}"`] : ["/bin/sh", "-c", script];
}
