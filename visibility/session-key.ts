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
  const trimmed = trimToUndefined(key) ?? "";
  const [, agent, rest] = AGENT_KEY.exec(foldMatrixRoom(trimmed) ?? foldSegments(trimmed)) ?? [];
  const agentId = normalizeAgentId(agent);
  if (agentId === undefined || rest === undefined) return undefined;
  return { agentId, rest };
}

// Matrix room and thread ids contain colons, so they cannot be treated segment by segment.
function foldMatrixRoom(key: string): string | undefined {
  const [, prefix, ids] = MATRIX_ROOM.exec(key) ?? [];
  if (prefix === undefined || ids === undefined) return undefined;
  return prefix.toLowerCase() + ids.replace(UP_TO_LAST_THREAD_MARKER, "$1:thread:");
}

function foldSegments(key: string): string {
  const folded = key.toLowerCase().split(":");
  const isSignalGroupId = (index: number): boolean =>
    folded[index - 2] === "signal" && folded[index - 1] === "group";
  return key
    .split(":")
    .map((segment, index) => (isSignalGroupId(index) ? segment.trim() : folded[index]))
    .join(":");
}
