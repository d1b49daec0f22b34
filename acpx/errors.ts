/** What an agent's failure means. ACPX knows only that a pipe closed; these say why, and hold no secret. */
import { AcpRuntimeError } from "acpx/runtime";
import {
  describeEnding,
  describeStatus,
  isFailure,
  type Ending,
  type Hide,
} from "../leases/internal.ts";

/** The `detailCode` of a conversation that its agent no longer has. A Gateway starts afresh on it. */
export const RESUME_REQUIRED = "SESSION_RESUME_REQUIRED";
export const HOW_TO_DISCARD =
  "close the session with discardPersistentState: true, and open it again";

const DISCONNECT =
  /disconnected during|connection closed|exited before|closed while|EPIPE|aborted|premature/i;
const STDERR_CHARS = 2000;

export function shutDownError(): Error {
  return new AcpRuntimeError("ACP_BACKEND_UNAVAILABLE", "The controller has shut down.");
}

export function startFailure(agent: string | undefined, program: string, why: string): string {
  return `${agent === undefined ? "The agent" : `Agent "${agent}"`} (${program}) did not start: ${why}`;
}

/** Adds how the agent's tree ended to ACPX's message, and its stderr if that was unexpected. */
export function explainEnding(why: string, ending: Ending, stderr: string): string {
  return isUnexpected(ending) ? addStderr(addEnding(why, ending), stderr) : addEnding(why, ending);
}

/** A copy of an error, with another message. It keeps the class and code, which hosts act on. */
export function reword(error: Error, message: string, hide: Hide): Error {
  const stack = hide(error.stack ?? "").replace(hide(error.message), () => message);
  return Object.assign(copyHidden(error, hide, []) as Error, { message, stack });
}

/** The original is never changed, since it may refer to objects of the host's. */
function copyHidden(value: unknown, hide: Hide, parents: unknown[]): unknown {
  if (typeof value === "string") return hide(value);
  if (typeof value !== "object" || value === null) return value;
  if (parents.includes(value)) return undefined;
  const copyOf = (field: unknown): unknown => copyHidden(field, hide, [...parents, value]);
  if (Array.isArray(value)) return value.map(copyOf);

  const isError = value instanceof Error && !(value instanceof DOMException);
  const copy = isError
    ? (Object.setPrototypeOf(new Error(), Reflect.getPrototypeOf(value)) as object)
    : {};
  for (const name of Object.getOwnPropertyNames(value)) {
    const field: unknown = Reflect.get(value, name);
    Reflect.defineProperty(copy, name, {
      value: /^(\w*[cC]ode|name)$/.test(name) ? field : copyOf(field),
      enumerable: Object.prototype.propertyIsEnumerable.call(value, name),
      writable: true,
    });
  }
  return copy;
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
