import { lstatSync } from "node:fs";
import { basename, delimiter, extname, join, resolve } from "node:path";
import type { Command } from "../types.ts";
import { quoteArgument, quoteBatchArgument } from "./quoting.ts";

const BATCH = /\.(bat|cmd)$/i;
const EXTENSIONS = [".com", ".exe", ".bat", ".cmd"];

export type Invocation = { executable: string; line: string };

/** What `CreateProcess` needs in order to run a command with its arguments unchanged. */
export function prepareInvocation([program, ...args]: Command): Invocation {
  const file = findProgram(program);
  if (BATCH.test(file)) {
    const shell = join(process.env.SystemRoot ?? "C:\\Windows", "System32", "cmd.exe");
    const script = [`"${file}"`, ...args.map(quoteBatchArgument)].join(" ");
    return { executable: shell, line: `${quoteArgument(shell)} /d /e:on /v:off /s /c "${script}"` };
  }
  const words = isEscapedForCmd(args) ? args : args.map(quoteArgument);
  return { executable: file, line: [quoteArgument(file), ...words].join(" ") };
}

/** How Node and ACPX run a batch file. `cmd.exe` would not understand a second layer of quoting. */
function isEscapedForCmd(args: string[]): boolean {
  return args.length === 4 && /^\/d \/s \/c ".*"$/is.test(args.join(" "));
}

/** A bare name is not looked for in the working directory, which is the agent's to write to. */
function findProgram(program: string): string {
  const folders =
    basename(program) === program
      ? (process.env.PATH ?? "").replaceAll('"', "").split(delimiter).filter(Boolean)
      : ["."];
  // Beside `npx.cmd` lies `npx`, a script for other systems.
  const endings = extname(program) ? ["", ...EXTENSIONS] : EXTENSIONS;
  const candidates = folders.flatMap((folder) =>
    endings.map((ending) => resolve(folder, program + ending)),
  );
  const file = candidates.find(isFile);
  if (file === undefined) throw Object.assign(new Error("no such program"), { code: "ENOENT" });
  return file;
}

function isFile(path: string): boolean {
  try {
    return !lstatSync(path).isDirectory();
  } catch {
    return false;
  }
}
