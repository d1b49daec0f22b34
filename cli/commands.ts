/** The operator's commands, which stand under "acpx-lifecycle" and "openclaw acpx-lifecycle". */
import { InvalidArgumentError, Option, type Command } from "commander";
import { errorMessage } from "../platform/errors.ts";
import { escapeControls } from "../platform/escape.ts";
import { EXIT, UsageError } from "./exit.ts";
import { history, type HistoryOptions } from "./history.ts";
import { warn } from "./print.ts";
import { prune, type PruneOptions } from "./prune.ts";
import { ps, SORT_KEYS, type PsOptions } from "./ps.ts";
import { reap } from "./reap.ts";
import type { Caller, CommonOptions } from "./state-dir.ts";
import { stop, type StopOptions } from "./stop.ts";
import { parseTime } from "./time.ts";

const DRY_RUN = ["--dry-run", "only say what would be done"] as const;
const NAME = "a session's key or label, a part of either, or the start of a lease's id";

const parseLimit = wholeNumber("a whole number above 0", Number.MAX_SAFE_INTEGER);
const parsePid = wholeNumber("a process's id, such as 1858", 2 ** 31 - 1);
const parsePort = wholeNumber("a port from 1 to 65535", 65_535);

export function addCommands(parent: Command, caller: Caller): void {
  escapeUsageErrors(parent);
  addCommand(parent, "ps", "show each session, what it uses, and its processes")
    .argument("[name]", `only these: ${NAME}`)
    .option("--pid <pid>", "only the session that has this process", parsePid)
    .option("--port <port>", "only the session that listens on this TCP port", parsePort)
    .option("--all", "show closed sessions too")
    .addOption(new Option("--sort <by>", "put the largest first").choices(Object.keys(SORT_KEYS)))
    .addOption(new Option("--watch", "refresh until Ctrl-C").conflicts("json"))
    .action((key: string | undefined, options: PsOptions) => exitWith(ps(key, options, caller)));

  addCommand(parent, "stop", "end sessions' processes, or one process; conversations can go on")
    .argument("[name...]", NAME)
    .option("--pid <pid>", "only this process and its descendants", collect(parsePid))
    .option("--port <port>", "only the process that listens on this TCP port", collect(parsePort))
    .addOption(
      new Option("--spared", "only what was left running on purpose").conflicts(["pid", "port"]),
    )
    .option("--reason <text>", "why, for the history and for the turn that fails")
    .option(...DRY_RUN)
    .action((targets: string[], options: StopOptions) => exitWith(stop(targets, options, caller)));

  addCommand(parent, "history", "show when and why agents ended, newest first")
    .argument("[name]", `${NAME}; for one lease, its last stderr too`)
    .option("--since <when>", "such as 30m, 12h, 7d or 2026-03-01T22:00", parsePast)
    .option("--failed", "only crashes, and other endings that nobody asked for")
    .option("-n, --limit <count>", "at most so many (default: 20, or all with --json)", parseLimit)
    .action((target: string | undefined, options: HistoryOptions) =>
      exitWith(history(target, options, caller)),
    );

  addCommand(parent, "reap", "stop the processes that a dead Gateway or other host left running")
    .option(...DRY_RUN)
    .action((options: CommonOptions) => exitWith(reap(options, caller)));

  addCommand(parent, "prune", "remove closed sessions, with their conversations and archives")
    .requiredOption("--older-than <when>", "closed longer ago than this, such as 30d", parsePast)
    .option(...DRY_RUN)
    .action((options: PruneOptions) => exitWith(prune(options, caller)));

  addCommand(parent, "doctor", "find out what this machine can guarantee").action(
    (options: CommonOptions) =>
      exitWith(import("./doctor.ts").then(({ doctor }) => doctor(options, caller))),
  );

  parent.addHelpText(
    "after",
    "\nA lease is the record of one run of an agent, and of the processes that came from it." +
      "\nExit codes: 0 all is well, 1 failed, 2 usage, 3 needs attention, 130 interrupted.",
  );
}

export function addCommand(parent: Command, name: string, description: string): Command {
  return escapeUsageErrors(parent.command(name))
    .description(description)
    .option(
      "--state-dir <dir>",
      "the state directory (default: the OpenClaw Gateway's, and that of exec)",
    )
    .option("--json", "print JSON");
}

export async function exitWith(outcome: Promise<number>): Promise<void> {
  process.exitCode = await outcome.catch((error: unknown) => {
    warn(errorMessage(error));
    return error instanceof UsageError ? EXIT.usage : EXIT.failed;
  });
}

/** A usage error repeats what was typed. Its only line breaks are before a suggestion, and at its end. */
function escapeUsageErrors(command: Command): Command {
  return command.configureOutput({
    outputError(text, write) {
      const lines = text.split(/\n(?=\(Did you mean [^\n]*\n$|$)/);
      write(lines.map((line) => escapeControls(line)).join("\n"));
    },
  });
}

function parsePast(text: string): number {
  const time = parseTime(text);
  if (time !== undefined) return time;
  throw new InvalidArgumentError(
    "Give an age, such as 30m, 12h or 7d, or a date that exists, from 1970 on: 2026-03-01T22:00.",
  );
}

function wholeNumber(what: string, most: number): (text: string) => number {
  return (text) => {
    if (/^[1-9]\d*$/.test(text) && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give ${what}.`);
  };
}

/** For an option that can be given more than once. */
function collect(parse: (text: string) => number): (text: string, earlier?: number[]) => number[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}
