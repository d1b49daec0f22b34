/** What a process is called, and what it was asked to do. */
import { basename } from "node:path";
import type { LiveProcess } from "../../platform/types.ts";

/** A process that forbids tracing shows no executable, and its name is cut to 15 characters. */
export function programsOf({ name, details }: LiveProcess): string[] {
  if (details?.executable) return [programName(details.executable)];
  // The first argument is whatever the process wants, so it may only complete the name.
  const claimed = basename(details?.argv?.[0] ?? "");
  return (claimed.startsWith(name) ? [name, claimed] : [name]).map(programName);
}

export function runs(process: LiveProcess, program: RegExp): boolean {
  return programsOf(process).some((name) => program.test(name));
}

/** `/usr/bin/screen-4.9.1` is screen, and `tmux: server` is tmux. */
export function programName(executable: string): string {
  return basename(executable)
    .replace(/-[\d.]+$|: .*$/, "")
    .toLowerCase();
}

export function commandOf({ details }: LiveProcess): string {
  return details?.argv?.join(" ") ?? "";
}

/** The value of the first of these options, whether it follows `=` or stands by itself. */
export function optionIn(argv: readonly string[], ...names: string[]): string | undefined {
  const words = argv.flatMap((word) => /^(--[\w-]+)=(.*)/s.exec(word)?.slice(1) ?? word);
  return words.find((_, index) => names.includes(words[index - 1] ?? ""));
}
