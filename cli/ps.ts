import { setTimeout } from "node:timers/promises";
import type { AcpSessionRow } from "../controller/index.ts";
import {
  describeInterruption,
  describeMemory,
  sumUsage,
  type TreeStatus,
} from "../leases/internal.ts";
import { inspectState, type StateSnapshot } from "../operator/index.ts";
import { escapeControls } from "../platform/escape.ts";
import { count, drawKey, drawLease, drawTree } from "./draw.ts";
import { EXIT, UsageError } from "./exit.ts";
import { paint, print, printJson, printScreen } from "./print.ts";
import { findExistingState, type Caller, type CommonOptions } from "./state-dir.ts";
import { drawDuration, drawTime } from "./time.ts";

export const SORT_KEYS = { memory: "memoryBytes", cpu: "cpuMs" } as const;

export type PsOptions = CommonOptions & {
  all?: boolean;
  sort?: keyof typeof SORT_KEYS;
  watch?: boolean;
};

const REFRESH_MS = 2000;
/** Among more sessions than this, only those with a process are shown. */
const MOST_LISTED = 500;

export async function ps(
  key: string | undefined,
  options: PsOptions,
  caller: Caller,
): Promise<number> {
  const { all, json, sort, watch } = options;
  if (watch && !process.stdout.isTTY) {
    throw new UsageError("--watch needs a terminal. In a script, call ps --json again and again.");
  }
  const state = findExistingState(options, caller);
  const maxRecords = all || json || key !== undefined ? undefined : MOST_LISTED;
  const look = async (): Promise<StateSnapshot> =>
    sorted(filtered(await inspectState({ ...state, maxRecords }), key), sort);

  while (watch) {
    printScreen(draw(await look(), () => !!all, options, caller));
    await setTimeout(REFRESH_MS);
  }
  const snapshot = await look();
  const isShown = ({ closed }: AcpSessionRow): boolean => !closed || !!all || key !== undefined;
  if (json) printJson({ stateDir: state.stateDir, ...snapshot });
  else print(draw(snapshot, isShown, options, caller).join("\n"));
  return snapshot.trees.some(isOrphan) ? EXIT.attention : EXIT.ok;
}

function filtered(snapshot: StateSnapshot, key: string | undefined): StateSnapshot {
  if (key === undefined) return snapshot;
  const { sessions, trees } = snapshot;
  const isWhole = [...sessions, ...trees].some(({ sessionKey }) => sessionKey === key);
  const matches = ({ sessionKey }: { sessionKey?: string }): boolean =>
    isWhole ? sessionKey === key : !!sessionKey?.includes(key);
  return { sessions: sessions.filter(matches), trees: trees.filter(matches) };
}

/** By each session's total. */
function sorted(snapshot: StateSnapshot, sort: PsOptions["sort"]): StateSnapshot {
  if (sort === undefined) return snapshot;
  const { sessions, trees } = snapshot;
  const byKey = Map.groupBy(trees, ({ sessionKey }) => sessionKey);
  const size = (key?: string): number => sumUsage(byKey.get(key) ?? [])[SORT_KEYS[sort]];
  const largestFirst = (a: { sessionKey?: string }, b: { sessionKey?: string }): number =>
    size(b.sessionKey) - size(a.sessionKey);
  return {
    ...snapshot,
    sessions: sessions.toSorted(largestFirst),
    trees: trees.toSorted(largestFirst),
  };
}

/** `showsWithoutTree` picks among the sessions that have no process. */
function draw(
  { sessions, trees, unlisted = 0 }: StateSnapshot,
  showsWithoutTree: (row: AcpSessionRow) => boolean,
  { sort }: PsOptions,
  { command }: Caller,
): string[] {
  const rows = new Map<string | undefined, AcpSessionRow>(sessions.map((row) => [row.key, row]));
  const byKey = Map.groupBy(trees, ({ sessionKey }) => sessionKey);
  const running = [...byKey].flatMap(([key, itsTrees]) => [
    drawSession(key, rows.get(key), itsTrees),
    ...itsTrees.flatMap((tree) => [`  ${drawStatus(tree)}`, ...drawTree(tree.processes)]),
  ]);
  const resting = sessions
    .filter((row) => !byKey.has(row.key) && showsWithoutTree(row))
    .map((row) => drawSession(row.key, row, []));
  if (unlisted > 0)
    running.push(paint("dim", `${unlisted} more have no process. --all lists them.`));

  const orphans = trees.filter(isOrphan).length;
  const { memoryBytes, processCount } = sumUsage(trees);
  const totals = `${count(sessions.length + unlisted, "session")}, with ${count(processCount, "process", "processes")} using ${describeMemory(memoryBytes)}.`;
  const advice = orphans > 0 ? ` Stop the orphans with "${command} reap".` : "";
  return [...(sort ? [...running, ...resting] : [...resting, ...running]), totals + advice];
}

function drawSession(
  key: string | undefined,
  row: AcpSessionRow | undefined,
  trees: TreeStatus[],
): string {
  const owner = row?.ownerSessionKey === key ? undefined : row?.ownerSessionKey;
  const { memoryBytes, peakMemoryBytes, cpuMs, processCount } = sumUsage(trees);
  const usage = [
    describeMemory(memoryBytes),
    peakMemoryBytes !== undefined && `peak ${describeMemory(peakMemoryBytes)}`,
    `${cpuMs < 60_000 ? `${(cpuMs / 1000).toFixed(1)}s` : drawDuration(cpuMs)} of CPU`,
    count(processCount, "process", "processes"),
  ];
  const facts = [
    row?.agentId && `agent ${row.agentId}`,
    owner && `owner ${owner}`,
    drawActivity(trees),
    ...(processCount > 0 ? usage : []),
    trees.length === 0 && (row?.closed ? "closed" : "no process"),
    row?.interrupted &&
      `last turn interrupted ${drawTime(row.interrupted.at)}: ${describeInterruption(row.interrupted)}`,
  ];
  return `${drawKey(key)}  ${escapeControls(facts.filter(Boolean).join(", "))}`.trimEnd();
}

function drawActivity(trees: TreeStatus[]): string | undefined {
  const tree = trees.find(({ busy }) => busy) ?? trees.find(({ busy }) => busy === false);
  const since = tree?.busySince ?? tree?.idleSince;
  const length = since === undefined ? "" : ` for ${drawDuration(Date.now() - since)}`;
  return tree && `${tree.busy ? "busy" : "idle"}${length}`;
}

function drawStatus({ status, leaseId, lease, reason }: TreeStatus): string {
  const name = drawLease({ leaseId, role: lease?.role });
  const progress = lease?.state === "closing" ? ", and being stopped" : "";
  switch (status) {
    case "live":
      return `${paint("green", "live")}  ${name}: started by pid ${lease?.host?.pid}${progress}`;
    case "orphan":
      return `${paint(["bold", "red"], "ORPHAN")}  ${name}: the program that started it has died, and left these running`;
    case "gone":
      return `${paint("dim", "gone")}  ${name}: ${escapeControls(reason)}`;
    case "unknown":
      return `${paint("yellow", "unknown")}  ${name}: left alone, because ${escapeControls(reason)}`;
  }
}

function isOrphan({ status }: TreeStatus): boolean {
  return status === "orphan";
}
