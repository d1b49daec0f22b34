/** What a program's name says of its part in a tree. It is never proof for a signal. */
import { basename } from "node:path";
import { nameOf, type ProcessTable } from "../platform/table.ts";
import type { LiveProcess } from "../platform/types.ts";

const SHELL = /^((ba|da|z|k|fi)?sh|(cmd|conhost|powershell|pwsh)(\.exe)?)$/i;
const PACKAGE_RUNNER = /^(npm|npx|pnpm|yarn|bunx|uvx?)(\s|$)/;

export function isShell(name: string): boolean {
  return SHELL.test(name);
}

/** A program that is there only to start another. */
export function isLauncher(name: string): boolean {
  return isShell(name) || PACKAGE_RUNNER.test(name);
}

/** Whether a process is a tree's command, or what that has started through launchers alone, as `npx` does. */
export function isCommandItself(
  member: LiveProcess,
  commandPid: number | undefined,
  table: ProcessTable,
): boolean {
  if (member.pid === commandPid) return true;
  const parent = table.parentOf(member);
  return (
    !!parent &&
    isLauncher(nameOf(parent)) &&
    !isInteractive(parent) &&
    table.childrenOf(parent).length === 1 &&
    isCommandItself(parent, commandPid, table)
  );
}

/** A shell that was given neither a script nor a command runs a person's jobs. */
function isInteractive({ details }: LiveProcess): boolean {
  const [program = "", ...args] = details?.argv ?? [];
  return isShell(basename(program).replace(/^-/, "")) && args.every((word) => word.startsWith("-"));
}
