import { normalizeAgentId, trimToUndefined } from "./text.ts";

export type ParsedSessionKey = { agentId: string; rest: string };

const AGENT_KEY = /^agent:([^:]+):([^:].*)$/is;
const MATRIX_ROOM = /^((?:agent:[^:]*:)*matrix:(?:channel|group):)(.*)$/is;
const UP_TO_LAST_THREAD_MARKER = /^(.*):thread:/is;

/**
 * Splits `agent:<agentId>:<rest>`, or returns `undefined` for a key of any other form.
 * Both parts are lower-cased, except for Signal and Matrix ids, in which case matters.
 */
export function parseSessionKey(key: string): ParsedSessionKey | undefined {
  const [, agent, rest] = AGENT_KEY.exec(trimToUndefined(key) ?? "") ?? [];
  const agentId = normalizeAgentId(agent);
  if (agentId === undefined || rest === undefined) return undefined;
  return { agentId, rest: foldMatrixRoom(rest) ?? foldSegments(rest) };
}

// Matrix room and thread ids contain colons, so they cannot be treated segment by segment.
function foldMatrixRoom(rest: string): string | undefined {
  const [, prefix, ids] = MATRIX_ROOM.exec(rest) ?? [];
  if (prefix === undefined || ids === undefined) return undefined;
  return prefix.toLowerCase() + ids.replace(UP_TO_LAST_THREAD_MARKER, "$1:thread:");
}

function foldSegments(rest: string): string {
  const folded = rest.toLowerCase().split(":");
  const isSignalGroupId = (index: number): boolean =>
    folded[index - 2] === "signal" && folded[index - 1] === "group";
  return rest
    .split(":")
    .map((segment, index) => (isSignalGroupId(index) ? segment.trim() : folded[index]))
    .join(":");
}
