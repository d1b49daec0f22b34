/** Live proof for a root that has no birth on record. Each `doubt` is a reason to leave it alone. */
import { basename, isAbsolute } from "node:path";
import { variableOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { GATEWAY_VARIABLE, LEASE_VARIABLE } from "../../wrapper/protocol.ts";
import type { RecordSummary } from "../acpx/records.ts";
import {
  GATEWAY_FLAG,
  LEASE_FLAG,
  OLD_WRAPPERS,
  withoutLeaseMarkers,
  wordsOf,
} from "../acpx/stored-command.ts";
import { canonical } from "../context.ts";
import { isInside } from "../proof/verify.ts";

const JAVASCRIPT_HOST = /^(node|bun|openclaw|MainThread)/;
const INTERPRETER = /^(node|bun|python[\d.]*|(ba|da)?sh)$/;
/** Allows for coarse births and a drifting clock. */
const START_TOLERANCE_MS = 5000;

export function leaseIdOf(entry: LiveProcess): string | undefined {
  return flagOf(entry.details?.argv, LEASE_FLAG) ?? variableOf(entry, LEASE_VARIABLE);
}

/** Whether Node is running one of the generated wrappers in this very folder. */
export function runsOldWrapper({ details }: LiveProcess, wrapperRoot: string): boolean {
  const [runtime = "", ...words] = details?.argv ?? [];
  if (!JAVASCRIPT_HOST.test(basename(runtime))) return false;
  // `ps` splits a path at its spaces.
  const script = words.slice(0, words.findIndex(isOldWrapper) + 1).join(" ");
  const isOnePath =
    words[0] === script || (script.startsWith(wrapperRoot) && !script.includes(" /"));
  return isOnePath && isAbsolute(script) && isInside(wrapperRoot, canonical(script));
}

/** Holds for every root, however it was found. */
export function doubtAboutRoot(
  root: LiveProcess,
  table: ProcessTable,
  ourIds: readonly string[],
): string | undefined {
  const ids = [flagOf(root.details?.argv, GATEWAY_FLAG), variableOf(root, GATEWAY_VARIABLE)];
  if (ids.some((id) => id !== undefined && !ourIds.includes(id)))
    return "it is another Gateway's process";

  const parent = table.parentOf(root);
  if (!parent || parent.pid === table.selfPid) return undefined;
  // ACPX starts an agent in its host's group, so an orphan's new parent is in another one.
  const isHost =
    JAVASCRIPT_HOST.test(parent.name) || (parent.pid !== 1 && parent.groupId === root.groupId);
  return isHost ? "its host is alive" : undefined;
}

export function doubtAboutRecord(
  record: RecordSummary,
  root: LiveProcess,
  facts: { wrapperRoot: string; bornAt: number },
): string | undefined {
  const stored = wordsOf(record.command);
  if (record.agentStartedAt && facts.bornAt > record.agentStartedAt + START_TOLERANCE_MS) {
    return "its pid now belongs to a younger process";
  }
  const leaseId = leaseIdOf(root);
  if (leaseId !== undefined && leaseId !== flagOf(stored, LEASE_FLAG))
    return "its root belongs to another lease";
  if (stored.some(isOldWrapper)) {
    return runsOldWrapper(root, facts.wrapperRoot)
      ? undefined
      : "its root is no wrapper of this Gateway";
  }
  const live = withoutLeaseMarkers(root.details?.argv ?? []);
  return commandsAgree(withoutLeaseMarkers(stored), live)
    ? undefined
    : "its root runs another command";
}

/** `gemini --acp` runs as `node /usr/bin/gemini --acp`. */
function commandsAgree(
  [program = "", ...args]: readonly string[],
  live: readonly string[],
): boolean {
  const readings = INTERPRETER.test(basename(live[0] ?? "")) ? [live, live.slice(1)] : [live];
  return readings.some(([first = "", ...rest]) => {
    const liveProgram = program === basename(program) ? basename(first) : first;
    return first !== "" && [liveProgram, ...rest].join(" ") === [program, ...args].join(" ");
  });
}

function isOldWrapper(word: string): boolean {
  return Object.values(OLD_WRAPPERS).includes(basename(word));
}

function flagOf(words: readonly string[] | undefined, flag: string): string | undefined {
  return words?.includes(flag) ? words[words.indexOf(flag) + 1] : undefined;
}
