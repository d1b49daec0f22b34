/** An agent's command as a record holds it, which may be as OpenClaw's official plugin wrote it. */
import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Command } from "../platform/types.ts";
import { GATEWAY_VARIABLE, LEASE_VARIABLE } from "../wrapper/protocol.ts";

export const LEASE_FLAG = "--openclaw-acpx-lease-id";
export const GATEWAY_FLAG = "--openclaw-gateway-instance-id";

/** The script that the official plugin puts in front of each of these agents. */
const OLD_WRAPPERS: Readonly<Record<string, string>> = {
  codex: "codex-acp-wrapper.mjs",
  claude: "claude-agent-acp-wrapper.mjs",
};

/** As ACPX takes it: an argv, or a line with shell-like quotes. */
export type AgentCommand = string | string[];

const WORD = /(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+/gs;
const QUOTING = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/gs;

export function wordsOf(command: AgentCommand): string[] {
  if (typeof command !== "string") return command;
  const unquote = (_: string, single?: string, double?: string, escaped?: string): string =>
    single ?? escaped ?? double?.replace(/\\(.)/gs, "$1") ?? "";
  return (command.match(WORD) ?? []).map((word) => word.replace(QUOTING, unquote));
}

export function isOldWrapper(path: string): boolean {
  return Object.values(OLD_WRAPPERS).includes(basename(path));
}

/** What to start for a command. An upgrade may have removed the Node that an old one names. */
export function commandToRun(command: readonly string[]): Command {
  const [program, ...args] = withoutLeaseMarkers(command);
  const lacksNode = isOldWrapper(args[0] ?? "") && isAbsolute(program) && !existsSync(program);
  return [lacksNode ? process.execPath : program, ...args];
}

/** Drops the stale ids, which would otherwise hide the lease that a launch has now. */
export function withoutLeaseMarkers(command: readonly string[]): Command {
  const isFlag = (word: string | undefined): boolean =>
    word === LEASE_FLAG || word === GATEWAY_FLAG;
  const isVariable = (word = ""): boolean =>
    word.startsWith(`${LEASE_VARIABLE}=`) || word.startsWith(`${GATEWAY_VARIABLE}=`);

  let words = command.filter((word, index) => !isFlag(word) && !isFlag(command[index - 1]));
  if (words[0] === "env" && isVariable(words[1])) {
    words = words.filter((word) => !isVariable(word));
    if (!words[1]?.includes("=")) words.shift();
  }
  const [program = "", ...args] = words;
  return [program, ...args];
}

/** Whether a stored command is, in all but spelling, how this agent is run. */
export function isCommandOf(
  stored: AgentCommand,
  agent: string,
  configured: AgentCommand,
): boolean {
  const words = withoutLeaseMarkers(wordsOf(stored));
  if (isDeepStrictEqual(words, wordsOf(configured))) return true;
  // An old wrapper gives its agent a home folder of its own, where the conversation is.
  const script = words[1] ?? "";
  return basename(script) === OLD_WRAPPERS[agent.trim().toLowerCase()] && existsSync(script);
}
