/** Runs the command, and says what `exec` has to say of it. */
import "./exec-schemas.ts";

import { writeSync } from "node:fs";
import type { Beginning } from "../exec/begin.ts";
import { execute, type Outcome } from "../exec/index.ts";
import { describeEnding, isByLimit, StartError, type LifecycleEvent } from "../leases/internal.ts";
import { errorMessage } from "../platform/errors.ts";
import { escapeControls } from "../platform/escape.ts";
import { isTerminal } from "../platform/terminal.ts";
import type { ExitStatus } from "../platform/types.ts";
import { HELP, parseExecArguments } from "./exec-arguments.ts";
import { EXIT, UsageError } from "./exit.ts";

const CODES = { timedOut: 124, failed: 125, cannotRun: 126, notFound: 127 };
const STDERR = 2;

/** `onRun` is called once a command has run to its end. */
export async function exec(
  args: string[],
  beginning: Beginning,
  onRun: () => void,
): Promise<ExitStatus> {
  const execution = parseExecArguments(args);
  if (execution === "help") {
    writeSync(1, `${HELP}\n`);
    return { code: EXIT.ok };
  }
  const outcome = await execute(beginning, {
    ...execution,
    options: { ...execution.options, onEvent },
  });
  onRun();
  const line = describeOutcome(outcome);
  if (line) tell(`${execution.key}: ${line}`);

  const { ending, status = { code: CODES.failed } } = outcome;
  if (ending.cause === "timeout") return { code: CODES.timedOut };
  // A command can exit cleanly on SIGTERM, and a limit has still cut its work short.
  const looksClean = "code" in status && status.code === 0;
  return looksClean && isByLimit(ending) ? { code: EXIT.failed } : status;
}

function onEvent(event: LifecycleEvent): void {
  if (event.type === "command-stopped") tell(event.reason);
  if (event.type === "problem" && isTerminal(STDERR)) tell(event.reason);
}

/** What went wrong is always said. What was only cleared up is said to a person, and not to a program. */
function describeOutcome(outcome: Outcome): string {
  const { lease, ending, status, survivors } = outcome;
  const isForPerson = isTerminal(STDERR);
  const isNews = isByLimit(ending) || !status || (isForPerson && ending.cause === "stopped");
  const list = (verb: string, processes: Outcome["survivors"] = []): string | false =>
    processes.length > 0 &&
    `${verb} ${processes.map(({ name, pid }) => `${name} (${pid})`).join(", ")}`;
  const parts = [
    isNews && describeEnding(ending),
    isForPerson && list("stopped", lease.stopped),
    list("could not stop", survivors),
  ].filter(Boolean);
  const spared = isForPerson && parts.length > 0 && list("spared", lease.spared);
  return [...parts, spared].filter(Boolean).join("; ");
}

function tell(message: string): void {
  try {
    // The command may have the terminal in raw mode.
    const end = isTerminal(STDERR) ? "\r\n" : "\n";
    writeSync(STDERR, `acpx-lifecycle: ${escapeControls(message)}${end}`);
  } catch {
    // Nobody is left to read it.
  }
}

export function fail(error: unknown): ExitStatus {
  tell(errorMessage(error));
  if (error instanceof UsageError) return { code: EXIT.usage };
  if (!(error instanceof StartError) || error.code === undefined) return { code: CODES.failed };
  return { code: error.code === "ENOENT" ? CODES.notFound : CODES.cannotRun };
}
