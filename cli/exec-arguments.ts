import { basename } from "node:path";
import { parseArgs } from "node:util";
import { execStateDir } from "../exec/begin.ts";
import type { Execution } from "../exec/index.ts";
import { onlyGiven, programOf, treeLimits } from "../leases/internal.ts";
import { errorMessage } from "../platform/errors.ts";
import { findUndecodable } from "../platform/raw-arguments.ts";
import { UsageError } from "./exit.ts";
import { readStateDir } from "./places.ts";

export const HELP = `Usage: acpx-lifecycle exec [options] -- COMMAND [ARG...]

Runs COMMAND as if you had run it yourself, under a lease. All that it starts ends with it, and
ps, stop and history know of it.

Options:
  --name KEY         its name in ps, stop and history (default: the program and a number)
  --max-memory SIZE  such as 500M or 4G
  --max-processes N  how many processes it may have
  --timeout TIME     such as 90s, 10m or 2h
  --keep NAME        spare daemons with this executable; can be given again
  --no-keep-shared   also stop what you share, such as your browser or gpg-agent
  --state-dir DIR    where its lease goes (default: ~/.local/state/acpx-lifecycle)

Exits as COMMAND did, or with 2 (usage), 124 (timed out), 125 (exec itself failed),
126 (COMMAND cannot be run) or 127 (COMMAND not found).`;

const OPTIONS = {
  name: { type: "string" },
  "max-memory": { type: "string" },
  "max-processes": { type: "string" },
  timeout: { type: "string" },
  keep: { type: "string", multiple: true },
  "no-keep-shared": { type: "boolean" },
  "state-dir": { type: "string" },
  help: { type: "boolean", short: "h" },
} as const;

const MOST_NAME_CHARS = 200;
const LONGEST_TIMEOUT_MS = 24 * 86_400_000;
const UNIT_MS = new Map(
  Object.entries({ "": 1000, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }),
);

/** Throws a `UsageError`. The command begins after `--`, or else at the first word that is no option. */
export function parseExecArguments(args: string[]): Execution | "help" {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const first = tokens.find(({ kind }) => kind !== "option");
  const values = parseOptions(args.slice(0, first?.index));
  if (values.help) return "help";
  const [program, ...words] = first
    ? args.slice(first.index + Number(first.kind !== "positional"))
    : [];
  if (!program) throw new UsageError('exec expects a command after "--".');
  if (findUndecodable(args) >= 0) {
    throw new UsageError(
      `An argument is not UTF-8, so it cannot be passed on unchanged. Have a script run the command.`,
    );
  }

  const command = [program, ...words] as const;
  const { name = `${basename(programOf(command))}-${process.pid}`, "state-dir": stateDir } = values;
  if (name.trim() === "" || name.length > MOST_NAME_CHARS) {
    throw new UsageError(`--name expects from 1 to ${MOST_NAME_CHARS} characters.`);
  }
  const ifGiven = (
    text: string | undefined,
    parse: (text: string) => number,
  ): number | undefined => (text === undefined ? undefined : parse(text.trim()));
  return {
    key: name.trim(),
    command,
    timeoutMs: ifGiven(values.timeout, parseTimeout),
    limits: onlyGiven({
      maxMemoryBytes: ifGiven(values["max-memory"], parseSize),
      maxProcesses: ifGiven(values["max-processes"], parseCount),
    }),
    options: {
      stateDir: stateDir === undefined ? execStateDir() : readStateDir(stateDir),
      ...onlyGiven({ keep: values.keep, keepShared: values["no-keep-shared"] ? false : undefined }),
    },
  };
}

function parseOptions(
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>["values"] {
  try {
    return parseArgs({ args, options: OPTIONS }).values;
  } catch (error) {
    const problem = errorMessage(error).replaceAll("\n", " ");
    throw new UsageError(`${problem}. Run "acpx-lifecycle exec --help" for the usage.`);
  }
}

/** Each unit is 1024 of the last, however it is spelt. */
function parseSize(text: string): number {
  const [, count, unit = ""] =
    /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/.exec(text.toLowerCase()) ?? [];
  const bytes = Math.floor(Number(count) * 1024 ** ["", "k", "m", "g", "t"].indexOf(unit));
  if (treeLimits.safeParse({ maxMemoryBytes: bytes }).success) return bytes;
  throw new UsageError(`--max-memory expects 1M or more, such as 500M or 4G, but got "${text}".`);
}

function parseCount(text: string): number {
  const count = /^\d+$/.test(text) ? Number(text) : NaN;
  if (treeLimits.safeParse({ maxProcesses: count }).success) return count;
  throw new UsageError(
    `--max-processes expects a whole number from 1 to 4194304, but got "${text}".`,
  );
}

/** A bare number is seconds, as for timeout(1). */
function parseTimeout(text: string): number {
  const [, count, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(text.toLowerCase()) ?? [];
  const ms = Math.ceil(Number(count) * (UNIT_MS.get(unit) ?? NaN));
  if (ms > 0 && ms <= LONGEST_TIMEOUT_MS) return ms;
  throw new UsageError(
    `--timeout expects a time above 0 and up to 24d, such as 90s or 10m, but got "${text}".`,
  );
}
