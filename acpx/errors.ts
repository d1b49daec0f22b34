/** What an agent's failure means. ACPX knows only that a pipe closed; these say why, and hold no secret. */
import type { McpServer } from "@agentclientprotocol/sdk";
import { AcpRuntimeError } from "acpx/runtime";
import { wordsOf } from "../conversations/index.ts";
import {
  createHider,
  describeEnding,
  describeStatus,
  isFailure,
  programOf,
} from "../leases/internal.ts";
import type { Ending, Hide } from "../leases/internal.ts";
import type { Client } from "./seam.ts";

/** The `detailCode` of a conversation that its agent no longer has. A Gateway starts afresh on it. */
export const RESUME_REQUIRED = "SESSION_RESUME_REQUIRED";
export const HOW_TO_DISCARD =
  "close the session with discardPersistentState: true, and open it again";

/** ACP has a code for a missing session, but many agents answer with an internal error, in words of their own. */
export const NO_SUCH_SESSION =
  /\b(session|thread|conversation)( [^\s.,:]*[\d"'][^\s.,:]*)? (was )?(not found|does not exist)|\b(unknown|no such) (session|thread|conversation)( id)?(?! [a-z]+\b(?![\d-]))|\binvalid session identifier|\bno (rollout|conversation|previous sessions) found/i;
const DISCONNECT =
  /disconnected during|connection closed|exited before|closed while|EPIPE|aborted|premature/i;
const STDERR_CHARS = 2000;

/** The agent itself has said that it cannot go on with the conversation. */
export class LostConversationError extends Error {
  override readonly name = "LostConversationError";
  readonly detailCode = RESUME_REQUIRED;
  readonly retryable = false;
}

export function shutDownError(): Error {
  return new AcpRuntimeError("ACP_BACKEND_UNAVAILABLE", "The controller has shut down.");
}

export function startFailure(agent: string | undefined, program: string, why: string): string {
  return `${agent === undefined ? "The agent" : `Agent "${agent}"`} (${program}) did not start: ${why}`;
}

/** ACPX gives every failed load the code on which a Gateway resets. Only a lost one may keep it. */
export function classifyResumeFailure(error: unknown): unknown {
  if (!(error instanceof Error && "detailCode" in error)) return error;
  if (error.detailCode !== RESUME_REQUIRED) return error;
  if (error.cause instanceof LostConversationError) return error.cause;
  const remedy = `The conversation is kept, and goes on once that is mended. To start afresh instead, ${HOW_TO_DISCARD}.`;
  const details = { detailCode: "SESSION_RESUME_FAILED", retryable: true };
  return Object.assign(new Error(`${error.message}\n${remedy}`), details);
}

/** Adds how the agent's tree ended to ACPX's message, and its stderr if that was unexpected. */
export function explainEnding(why: string, ending: Ending, stderr: string): string {
  const isUnexpected = isFailure(ending) || ending.cause === "exited" || ending.cause === "stopped";
  const isDisconnect = DISCONNECT.test(why);
  if (ending.cause === "failed-to-start") {
    if (isDisconnect) why = ending.reason ?? describeStatus(ending) ?? why;
  } else if (isDisconnect) why = `The agent disconnected: ${describeEnding(ending)}`;
  else if (isUnexpected) why += ` (${describeEnding(ending)})`;

  // Without control characters, since a host may well print this.
  const tail = stderr.slice(-STDERR_CHARS).replace(/[\s\p{Cc}]+/gu, " ");
  if (!isUnexpected || why.includes(tail.trim())) return why;
  return `${why}\nIts stderr ended with: ${tail.trim()}`;
}

/** Takes the arguments and variables of an agent, and of its MCP servers, out of a text. */
export function hiderOf(options: Client["options"]): Hide {
  const { agentCommand, agentArgv, agentProcessEnv = {}, sessionOptions, mcpServers } = options;
  const words = wordsOf(agentArgv ?? agentCommand);
  const envs = [process.env, sessionOptions?.env ?? {}, agentProcessEnv];
  const hide = createHider(words, ...envs, ...(mcpServers ?? []).map(settingsOf));
  return (text) => hide(text.replaceAll(agentCommand, () => programOf(words)));
}

/** What a server is given, any of which may be a secret. */
function settingsOf(server: McpServer): NodeJS.ProcessEnv {
  type Pair = { name: string; value: string };
  const given: { name: string; url?: string; args?: string[]; env?: Pair[]; headers?: Pair[] } =
    server;
  const { url, args = [], env = [], headers = [] } = given;
  const values = args.filter((arg) => !/^-[\w-]*$/.test(arg));
  const named = [...env, ...headers].map(({ name, value }) => [name, value] as const);
  return { url, ...Object.fromEntries([...values.entries(), ...named]) };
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
  const copy = isError ? new Error() : {};
  if (isError) Object.setPrototypeOf(copy, Reflect.getPrototypeOf(value));
  for (const [name, { enumerable }] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
    const field: unknown = Reflect.get(value, name);
    const hidden = /^(\w*[cC]ode|name)$/.test(name) ? field : copyOf(field);
    Reflect.defineProperty(copy, name, { value: hidden, enumerable, writable: true });
  }
  return copy;
}
