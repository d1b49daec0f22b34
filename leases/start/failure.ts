import { existsSync, statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { whichCommand } from "which-command";
import type { Command } from "../../platform/types.ts";
import { describeStatus } from "../store/ending.ts";
import { programOf, startsWithVariable } from "./secrets.ts";
import type { WrapperProcess } from "./wrapper-process.ts";

export type Attempt = { command: Command; cwd?: string };

export const OUTDATED =
  "is too old: it does not report to its host. Leave wrapperPath out, or name this version's " +
  'wrapper, whose path "acpx-wrapper --print-path" prints.';

const REMEDIES: Record<string, string | undefined> = {
  E2BIG: "Give it fewer arguments or variables.",
  EAGAIN: "End some processes, or raise the limit on them.",
  EMFILE: 'Close some sessions, or raise "ulimit -n".',
  ERR_INVALID_ARG_VALUE: "Remove the null byte from its arguments or variables.",
};

/** A command could not be started. It holds no argument or variable, and `code` is the errno. */
export class StartError extends Error {
  override readonly name = "StartError";
  readonly code: string | undefined;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}

/** Names the path that is missing or wrong, where one is. */
export function explainErrno(code: string | undefined, attempt: Attempt): StartError {
  return new StartError(describe(code ?? "unknown error", attempt), code);
}

/** Throws the error that a start would give, where that can be known without starting anything. */
export async function assertStartable(attempt: Attempt, env: NodeJS.ProcessEnv): Promise<void> {
  const { command, cwd = process.cwd() } = attempt;
  if (isFolder(cwd) && (await whichCommand(command[0], { cwd, path: env.PATH }))) return;
  throw explainErrno(existsSync(resolve(cwd, command[0])) ? "EACCES" : "ENOENT", attempt);
}

/** For a wrapper that has exited without saying that its command started. */
export function explainExit(wrapper: WrapperProcess, attempt: Attempt): StartError {
  const { failed } = wrapper.reports;
  const status = wrapper.ownStatus;
  if (failed?.problem !== undefined) return new StartError(`its wrapper failed: ${failed.problem}`);
  if (failed?.code !== undefined) return explainErrno(failed.code, attempt);
  return new StartError(`the wrapper gave no handshake: ${describeStatus(status) ?? "it is gone"}`);
}

function describe(code: string, { command, cwd }: Attempt): string {
  if (cwd !== undefined && !isFolder(cwd)) {
    return `its cwd, ${cwd}, is not a folder (${code}). Create it, or give another.`;
  }
  if (startsWithVariable(command)) {
    return `its command begins with a variable, not a program (${code}). Put "env" in front.`;
  }
  const program = programOf(command.slice(0, 1));
  if (code !== "ENOENT") {
    return `"${program}" cannot be run (${code}). ${REMEDIES[code] ?? "Check that it is executable."}`;
  }
  return program !== basename(program) && existsSync(resolve(cwd ?? "", program))
    ? `the interpreter of "${program}" was not found (${code}). Check its first line.`
    : `"${program}" was not found (${code}). Install it, or give its full path.`;
}

export function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}
