/** ACPX knows only that a pipe closed. These say why, and leave out arguments and variables. */
import { setImmediate } from "node:timers/promises";
import type { Hide } from "../../leases/start/secrets.ts";
import {
  describeEnding,
  describeStatus,
  isFailure,
  type Ending,
} from "../../leases/store/ending.ts";
import { errorMessage } from "../../platform/errors.ts";
import type { Operation } from "../live/operation.ts";

const DISCONNECT =
  /disconnected during|connection closed|exited before|closed while|EPIPE|aborted|premature/i;
const LINGERING =
  "The agent disconnected: it closed its output without exiting, and is being stopped.";
const STDERR_CHARS = 2000;

/** The error for the caller of a failed operation. It keeps its class and code, which hosts act on. */
export async function explainError(
  operation: Operation,
  thrown: unknown,
  agent?: string,
): Promise<unknown> {
  const error = operation.failure ?? thrown;
  if (operation.isHostFailure || !(error instanceof Error)) return error;
  const [before, message] = [error.message, await explainMessage(operation, error.message, agent)];
  if (message !== before) {
    const stack = error.stack?.replace(before, () => message);
    Reflect.defineProperty(error, "message", {
      value: message,
      writable: true,
      configurable: true,
    });
    Reflect.set(error, "stack", stack);
  }
  return hideIn(error, operation.hide);
}

/** The same for a turn, whose failure is only a message. */
export async function explainMessage(
  operation: Operation,
  given: string,
  agent?: string,
): Promise<string> {
  const { failure, launch, program, hide } = operation;
  let why = failure === undefined ? given : errorMessage(failure);
  if (operation.isHostFailure) return why;
  // ACPX rejects a request just before it asks for the clean-up.
  await setImmediate();
  if (launch?.isLingering && !launch.tree.ending) return LINGERING;
  const ending = launch?.tree.isEnding ? await launch.tree.ended : undefined;

  why = hide(why);
  if (ending && failure === undefined) why = addEnding(why, ending);
  if (ending && launch && isUnexpected(ending)) why = addStderr(why, hide(launch.tree.stderrTail));
  if (program === undefined || launch?.isHandedOver) return why;
  return `${agent === undefined ? "The agent" : `Agent "${agent}"`} (${program}) did not start: ${why}`;
}

/** In its message, its fields and its causes. */
export function hideIn<T>(value: T, hide: Hide, seen = new Set<unknown>()): T {
  if (typeof value === "string") return hide(value) as T;
  if (typeof value !== "object" || value === null || seen.has(value)) return value;
  seen.add(value);
  for (const name of Object.getOwnPropertyNames(value).filter(
    (each) => !/^(\w*[cC]ode|name)$/.test(each),
  )) {
    const field: unknown = Reflect.get(value, name);
    const hidden = hideIn(field, hide, seen);
    if (hidden !== field) Reflect.set(value, name, hidden);
  }
  return value;
}

function addEnding(why: string, ending: Ending): string {
  const isDisconnect = DISCONNECT.test(why);
  if (ending.cause === "failed-to-start") {
    return isDisconnect ? (ending.reason ?? describeStatus(ending) ?? why) : why;
  }
  if (isDisconnect) return `The agent disconnected: ${describeEnding(ending)}`;
  return isUnexpected(ending) ? `${why} (${describeEnding(ending)})` : why;
}

function addStderr(why: string, stderr: string): string {
  // Without control characters, since a host may well print this.
  const tail = stderr
    .slice(-STDERR_CHARS)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
  return why.includes(tail) ? why : `${why}\nIts stderr ended with: ${tail}`;
}

function isUnexpected(ending: Ending): boolean {
  return isFailure(ending) || ending.cause === "exited" || ending.cause === "stopped";
}
