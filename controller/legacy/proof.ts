/** Live proof for a root that has no birth on record. Any reason to doubt it leaves it alone. */
import { basename, dirname, isAbsolute } from "node:path";
import { leaseIdOf } from "../../leases/proof/evidence.ts";
import { canonical } from "../../leases/store/state-dir.ts";
import { variableOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { GATEWAY_VARIABLE } from "../../wrapper/protocol.ts";
import type { RecordSummary } from "../acpx/records.ts";
import {
  GATEWAY_FLAG,
  isOldWrapper,
  LEASE_FLAG,
  withoutLeaseMarkers,
  wordsOf,
} from "../acpx/stored-command.ts";

const RUNTIME = /^(node(js|-?\d+)?|bun)(\.exe)?$/;
/** Wide on purpose, since a match only ever spares. */
const HOST = /^(node|bun|openclaw|acpx|MainThread)/;
const INTERPRETER = /^(node|bun|python[\d.]*|(ba|da)?sh)$/;
/** Allows for coarse births and a drifting clock. */
const START_TOLERANCE_MS = 5000;

/** Old wrappers may name their lease in a flag. */
export function oldLeaseIdOf(entry: LiveProcess): string | undefined {
  return flagOf(entry.details?.argv, LEASE_FLAG) ?? leaseIdOf(entry);
}

/** Whether Node is running one of the generated wrappers in this very folder. */
export function runsOldWrapper({ details }: LiveProcess, wrapperRoot: string): boolean {
  const [runtime = "", ...words] = details?.argv ?? [];
  // `ps` splits a path at its spaces.
  const script = words.slice(0, words.findIndex(isOldWrapper) + 1).join(" ");
  return (
    RUNTIME.test(basename(runtime)) &&
    isAbsolute(script) &&
    isOldWrapper(script) &&
    canonical(dirname(script)) === wrapperRoot
  );
}

/** Holds for every root, however it was found. */
export function whyRootIsUnverified(
  root: LiveProcess,
  table: ProcessTable,
  { ourIds, isClosing }: { ourIds: readonly string[]; isClosing: boolean },
): string | undefined {
  const ids = [flagOf(root.details?.argv, GATEWAY_FLAG), variableOf(root, GATEWAY_VARIABLE)];
  if (ids.some((id) => id !== undefined && !ourIds.includes(id))) {
    return "it is another Gateway's process";
  }
  // This process may run the older plugin too, but a session that it closes is its own to stop.
  if (isClosing && root.parentPid === table.selfPid) return undefined;
  return mayHaveHost(root, table) ? "the program that started it may still be running" : undefined;
}

export function mayHaveHost(root: LiveProcess, table: ProcessTable): boolean {
  const parent = table.parentOf(root);
  // Only Windows, which has no groups, goes on naming a dead parent. Elsewhere it is hidden.
  if (!parent) return root.parentPid !== 1 && root.groupId !== undefined;
  // ACPX starts an agent in its host's group, so an orphan's new parent is in another one.
  if (parent.pid !== 1 && parent.groupId === root.groupId) return true;
  return parent.pid !== table.selfPid && HOST.test(parent.name);
}

export function whyRecordIsUnverified(
  record: RecordSummary,
  root: LiveProcess,
  facts: { wrapperRoot: string; bornAt: number },
): string | undefined {
  const stored = wordsOf(record.command);
  if (!mayHaveStarted(record, facts.bornAt)) {
    return "its pid belongs to a process that started at another time";
  }
  const leaseId = oldLeaseIdOf(root);
  if (leaseId !== undefined && leaseId !== flagOf(stored, LEASE_FLAG)) {
    return "its pid belongs to another session";
  }
  if (stored.some(isOldWrapper)) {
    return runsOldWrapper(root, facts.wrapperRoot)
      ? undefined
      : "its pid belongs to a program that this Gateway did not start";
  }
  const live = withoutLeaseMarkers(root.details?.argv ?? []);
  return commandsAgree(withoutLeaseMarkers(stored), live)
    ? undefined
    : "its pid belongs to another program";
}

export function mayHaveStarted({ agentStartedAt }: RecordSummary, bornAt: number): boolean {
  return !agentStartedAt || Math.abs(bornAt - agentStartedAt) <= START_TOLERANCE_MS;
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

function flagOf(words: readonly string[] | undefined, flag: string): string | undefined {
  return words?.includes(flag) ? words[words.indexOf(flag) + 1] : undefined;
}
