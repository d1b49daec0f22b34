/**
 * The agent of a record that has no lease. Its pid alone proves nothing, and any reason to doubt
 * the live process leaves that alone.
 */
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import {
  GATEWAY_FLAG,
  isOldWrapper,
  LEASE_FLAG,
  withoutLeaseMarkers,
  wordsOf,
} from "../conversations/index.ts";
import type { RecordSummary, SessionState } from "../conversations/index.ts";
import { canonical, leaseIdOf, traceTree, unknown } from "../leases/internal.ts";
import type { Observer, Target } from "../leases/internal.ts";
import { variableOf, type ProcessTable } from "../platform/table.ts";
import type { LiveProcess } from "../platform/types.ts";
import { GATEWAY_VARIABLE } from "../wrapper/protocol.ts";
import type { Settings } from "./options.ts";

const RUNTIME = /^(node(js|-?\d+)?|bun)(\.exe)?$/;
/** Wide on purpose, since a match only ever spares. */
const HOST = /^(node|bun|openclaw|acpx|MainThread)/;
const INTERPRETER = /^(node|bun|python[\d.]*|(ba|da)?sh)$/;
/** Allows for coarse births and a drifting clock. */
const START_TOLERANCE_MS = 5000;

type Scope = { state: SessionState; observer: Observer; settings: Settings };

/** At most one. From here on its root is held by its birth, like a leased one. */
export async function findUnleased(
  { state, observer, settings }: Scope,
  sessionKey: string,
  recordId: string | undefined,
): Promise<Target[]> {
  if (!settings.legacy || recordId === undefined) return [];
  const record =
    state.owners.find(sessionKey)?.leaseId === undefined && state.records.find(recordId);
  if (!record || record.pid === undefined) return [];
  const { system, gatewayInstanceId } = observer;
  const table = await system.list({ detailsSince: "0" });
  const root = table.at(record.pid);
  // The owner's file may be unreadable.
  const isLeased = (await state.leases.unfinished()).some(({ rootPid }) => rootPid === record.pid);
  if (!root || isLeased) return [];

  const facts = {
    wrapperRoot: oldWrapperRoot(settings),
    bornAt: system.timeOf(root.birth),
    gatewayInstanceId,
  };
  const doubt = whyRecordIsUnverified(record, root, facts) ?? whyItMayBeHosted(root, table);
  const { keep, keepShared } = settings;
  const query = { gatewayInstanceId, bornSince: root.birth, keep, keepShared };
  const verify: Target["verify"] = (evidence, proven) =>
    doubt
      ? unknown(doubt)
      : traceTree({ ...query, proven, root: evidence.table.find(root) }, evidence);
  return [{ subject: { sessionKey }, bornSince: root.birth, verify }];
}

/** By the name that `stateDir` was given, since `acpx` may be a link. */
function oldWrapperRoot({ stateDir, gatewayStateDir }: Settings): string {
  const given = resolve(stateDir);
  return canonical(
    join(gatewayStateDir ?? (basename(given) === "acpx" ? dirname(given) : given), "acpx"),
  );
}

/** Whether Node is running one of the generated wrappers in this very folder. */
function runsOldWrapper({ details }: LiveProcess, wrapperRoot: string): boolean {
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

function whyItMayBeHosted(root: LiveProcess, table: ProcessTable): string | undefined {
  // This process may run plain ACPX too, but a session that it takes over is its own to stop.
  if (root.parentPid === table.selfPid || !mayHaveHost(root, table)) return undefined;
  return "the program that started it may still be running";
}

function mayHaveHost(root: LiveProcess, table: ProcessTable): boolean {
  const parent = table.parentOf(root);
  // Only Windows, which has no groups, goes on naming a dead parent. Elsewhere it is hidden.
  if (!parent) return root.parentPid !== 1 && root.groupId !== undefined;
  // ACPX starts an agent in its host's group, so an orphan's new parent is in another one.
  if (parent.pid !== 1 && parent.groupId === root.groupId) return true;
  return HOST.test(parent.name);
}

function whyRecordIsUnverified(
  record: RecordSummary,
  root: LiveProcess,
  facts: { wrapperRoot: string; bornAt: number; gatewayInstanceId: string },
): string | undefined {
  const stored = wordsOf(record.command);
  if (!mayHaveStarted(record, facts.bornAt)) {
    return "its pid belongs to a process that started at another time";
  }
  const ids = [flagOf(root.details?.argv, GATEWAY_FLAG), variableOf(root, GATEWAY_VARIABLE)];
  const ourId = flagOf(stored, GATEWAY_FLAG) ?? facts.gatewayInstanceId;
  if (ids.some((id) => id !== undefined && id !== ourId)) return "it is another Gateway's process";
  const leaseId = flagOf(root.details?.argv, LEASE_FLAG) ?? leaseIdOf(root);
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

function mayHaveStarted({ agentStartedAt }: RecordSummary, bornAt: number): boolean {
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
