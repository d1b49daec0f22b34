import { parseArgs } from "node:util";
import { findUndecodable } from "../platform/raw-arguments.ts";
import { withoutSecrets } from "./output.ts";
import { DEFAULT_GRACE_MS, DEFAULT_KEEP, WRAPPER_NAME, type WrapperSettings } from "./protocol.ts";

const LARGEST_NUMBER = 2 ** 31 - 1;

export const USAGE = `Usage: ${WRAPPER_NAME} [--grace-ms N] [--eof-grace-ms N] [--keep NAME]... [--no-keep-shared] [--no-handshake] -- COMMAND [ARG...]`;

export const HELP = `${USAGE}

Runs COMMAND on this stdin, stdout and stderr. Stops its whole process tree when it exits,
when the wrapper is told to stop, or when the wrapper's parent dies.

  --grace-ms N      time between SIGTERM and SIGKILL (default ${DEFAULT_GRACE_MS})
  --eof-grace-ms N  time for the tree to end by itself, once the client has closed stdin or
                    died, or COMMAND has exited. Without it, closing stdin ends nothing
  --keep NAME       spare daemons with this executable, as well as ${DEFAULT_KEEP.join(", ")}
  --no-keep-shared  also stop what the user shares, such as their browser or gpg-agent
  --no-handshake    do not write the ready line to stdout
  --parent-pid PID  the parent to watch; if it is no longer the parent, start nothing
  --print-path      print the full path of the binary, for an editor's settings
  --help, --version

Exits as COMMAND did, or with 2 (usage), 125 (wrapper failure), 126 (COMMAND cannot be run)
or 127 (COMMAND not found).`;

const QUESTIONS = ["help", "version", "print-path"] as const;
export type Question = (typeof QUESTIONS)[number];

/** Throws an error that is fit to show to the user. */
export function parseArguments(argv: string[]): WrapperSettings | Question {
  const undecodable = findUndecodable(argv);
  if (undecodable >= 0) {
    throw new Error(
      `argument ${undecodable + 1} is not UTF-8, so it cannot be passed on unchanged. ` +
        `Put it in a variable, and run: sh -c 'COMMAND "$VARIABLE"'`,
    );
  }
  const separator = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const { values, positionals } = parseArgs({
    args: argv.slice(0, separator),
    allowPositionals: true,
    options: {
      "grace-ms": { type: "string" },
      "eof-grace-ms": { type: "string" },
      keep: { type: "string", multiple: true },
      "no-keep-shared": { type: "boolean" },
      "no-handshake": { type: "boolean" },
      "parent-pid": { type: "string" },
      "print-path": { type: "boolean" },
      help: { type: "boolean", short: "h" },
      version: { type: "boolean" },
    },
  });
  if (positionals[0] !== undefined)
    throw new Error(`put "--" before "${withoutSecrets(positionals[0])}"`);
  const question = QUESTIONS.find((name) => values[name]);
  if (question) return question;

  const [program, ...args] = argv.slice(separator + 1);
  if (!program) throw new Error('expected a command after "--"');
  return {
    graceMs: wholeNumber("--grace-ms", values["grace-ms"]) ?? DEFAULT_GRACE_MS,
    eofGraceMs: wholeNumber("--eof-grace-ms", values["eof-grace-ms"]),
    keep: values.keep ?? [],
    keepShared: !values["no-keep-shared"],
    parentPid: wholeNumber("--parent-pid", values["parent-pid"]),
    handshake: !values["no-handshake"],
    command: [program, ...args],
  };
}

function wholeNumber(option: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= LARGEST_NUMBER) return Number(text);
  throw new Error(`${option} expects a whole number up to ${LARGEST_NUMBER}, but got "${text}"`);
}
