/** What a failure means. ACPX knows only that a pipe closed; these say why, and hold no secret. */
import { setImmediate } from "node:timers/promises";
import {
  describeEnding,
  describeFailure,
  describeStatus,
  isFailure,
  type AcpxProcessLease,
  type Emit,
  type Ending,
  type Hide,
} from "../../leases/internal.ts";
import { errorMessage } from "../../platform/errors.ts";
import type { Operation } from "./operation.ts";

/** The `detailCode` of a conversation that its agent no longer has. A Gateway starts afresh on it. */
export const RESUME_REQUIRED = "SESSION_RESUME_REQUIRED";
/** That of any other failure to resume. */
const RESUME_FAILED = "SESSION_RESUME_FAILED";
export const HOW_TO_DISCARD =
  "close the session with discardPersistentState: true, and open it again";

const DISCONNECT =
  /disconnected during|connection closed|exited before|closed while|EPIPE|aborted|premature/i;
const LINGERING =
  "The agent disconnected: it closed its output without exiting, and is being stopped.";
const BROKEN =
  "The agent keeps failing, and is being replaced. Its conversation goes on at the next message.";
const STDERR_CHARS = 2000;

export function closedError(): Error {
  return new Error("the session was closed meanwhile. Open it again.");
}

export function discardedError(key: string): Error {
  return new Error(`Session "${key}" was discarded. Open it again with ensureSession.`);
}

export function replacedError(key: string): Error {
  return new Error(
    `This handle's conversation was discarded or replaced, and session "${key}" has another now. ` +
      "Use the handle that ensureSession gave last.",
  );
}

export function unfinishedWork(key: string): Error {
  const message = `Session "${key}" cannot begin another conversation during a turn. Wait for the turn or cancel it, or use another key.`;
  return Object.assign(new Error(message), { code: "ACP_SESSION_INIT_FAILED" });
}

export function inUseError({ sessionKey, host, leaseId }: AcpxProcessLease): Error {
  return new Error(
    `Session "${sessionKey}" is in use by another host (pid ${host?.pid}, lease ${leaseId}). ` +
      'Close it there, end its agent with "acpx-lifecycle stop", or use another key.',
  );
}

/** The agent itself has said that it cannot go on with the conversation. */
export class LostConversationError extends Error {
  override readonly name = "LostConversationError";
  readonly detailCode = RESUME_REQUIRED;
  readonly retryable = false;

  constructor(why: string, archive: string) {
    super(
      `The conversation cannot be resumed: ${why}. What was said is kept in ${archive}. ` +
        `To start afresh, ${HOW_TO_DISCARD}.`,
    );
  }
}

export function startFailure(agent: string | undefined, program: string, why: string): string {
  return `${agent === undefined ? "The agent" : `Agent "${agent}"`} (${program}) did not start: ${why}`;
}

/** The steps of a close that failed, and did not stop it. */
export class Problems {
  readonly reasons: string[] = [];
  readonly #emit: Emit;
  readonly #sessionKey: string;

  constructor(emit: Emit, sessionKey: string) {
    this.#emit = emit;
    this.#sessionKey = sessionKey;
  }

  attempt<T>(what: string, step: Promise<T>): Promise<T | undefined> {
    return step.catch((error: unknown) => {
      const reason = `${what}: ${describeFailure(error)}`;
      this.reasons.push(reason);
      this.#emit({ type: "problem", sessionKey: this.#sessionKey, reason });
      return undefined;
    });
  }
}

/** The error for the caller of a failed operation. It keeps its class and code, which hosts act on. */
export async function explainError(operation: Operation, thrown: unknown): Promise<unknown> {
  const error = operation.failure ?? thrown;
  if (operation.isHostFailure || !(error instanceof Error)) return error;
  if (error instanceof LostConversationError) return hideIn(error, operation.hide);
  const [before, message] = [error.message, await explainMessage(operation, error.message)];

  // ACPX gives this code to every failed load. A Gateway would find it in a cause, too.
  if (Reflect.get(error, "detailCode") === RESUME_REQUIRED) {
    const remedy = `The conversation is kept, and goes on once that is mended. To start afresh instead, ${HOW_TO_DISCARD}.`;
    const details = { detailCode: RESUME_FAILED, retryable: true };
    return Object.assign(new Error(`${message}\n${remedy}`), details);
  }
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

export async function explainMessage(operation: Operation, given: string): Promise<string> {
  const { failure, agent, program, request, hide } = operation;
  let why = failure === undefined ? given : errorMessage(failure);
  if (operation.isHostFailure) return why;
  // ACPX rejects a request just before it asks for the clean-up.
  await setImmediate();
  if (agent?.isLingering && !agent.tree.ending) return LINGERING;
  const ending = agent?.tree.isEnding ? await agent.tree.ended : undefined;

  why = hide(why);
  if (!ending && agent?.isBroken) why = `${why}\n${BROKEN}`;
  if (ending && failure === undefined) why = addEnding(why, ending);
  if (ending && agent && isUnexpected(ending)) why = addStderr(why, hide(agent.tree.stderrTail));
  return !program || agent?.tree.isConfirmed
    ? why
    : startFailure(request?.agent, program.name, why);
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
