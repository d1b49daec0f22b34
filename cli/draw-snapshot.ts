/** What `ps` prints. */
import type { AcpSessionRow } from "../controller/index.ts";
import { describeInterruption, describeMemory, sumUsage } from "../leases/internal.ts";
import type { ProcessStatus, TreeStatus, TreeUsage } from "../leases/internal.ts";
import type { SparedStatus, StateSnapshot } from "../operator/index.ts";
import { escapeControls } from "../platform/escape.ts";
import { count, drawKey, drawLease, drawTree } from "./draw.ts";
import { paint } from "./print.ts";
import { drawCpuTime, drawDuration, drawTime } from "./time.ts";

type View = {
  /** What is typed before a command's name. */
  command: string;
  isSorted: boolean;
  /** Picks among the sessions that have no process. */
  showsWithoutTree: (row: AcpSessionRow) => boolean;
  isMarked: (entry: ProcessStatus) => boolean;
};

export function drawSnapshot(snapshot: StateSnapshot, view: View): string[] {
  const { sessions, trees, spared, unlisted = 0 } = snapshot;
  const rows = new Map<string | undefined, AcpSessionRow>(sessions.map((row) => [row.key, row]));
  const byKey = Map.groupBy(trees, ({ sessionKey }) => sessionKey);
  const running = [...byKey].flatMap(([key, itsTrees]) => [
    drawSession(key, rows.get(key), itsTrees),
    ...itsTrees.flatMap(drawWork),
    ...itsTrees.flatMap((tree) => [
      `  ${drawStatus(tree)}`,
      ...drawTree(tree.processes, view.isMarked),
    ]),
  ]);
  const resting = sessions
    .filter((row) => !byKey.has(row.key) && view.showsWithoutTree(row))
    .map((row) => drawSession(row.key, row, []));
  if (unlisted > 0)
    running.push(paint("dim", `${unlisted} more have no process. --all lists them.`));
  const left = spared.flatMap((each) => [
    drawSpared(each, rows.get(each.sessionKey)),
    ...drawTree(each.processes, view.isMarked),
  ]);
  const listed = view.isSorted ? [...running, ...resting] : [...resting, ...running];
  return [...listed, ...left, drawTotals(snapshot, view)];
}

function drawTotals(
  { sessions, trees, spared, unlisted = 0 }: StateSnapshot,
  { command }: View,
): string {
  const keys = new Set([...sessions, ...trees].map(({ sessionKey }) => sessionKey));
  const use = ({ processCount, memoryBytes }: TreeUsage): string =>
    `${count(processCount, "process", "processes")} using ${describeMemory(memoryBytes)}`;
  return [
    `${count(keys.size + unlisted, "session")}, with ${use(sumUsage(trees))}.`,
    spared.length > 0 && `Spared: ${use(sumUsage(spared))}, which "${command} stop --spared" ends.`,
    trees.some(isOrphan) && `Stop the orphans with "${command} reap".`,
  ]
    .filter(Boolean)
    .join(" ");
}

function drawSpared(spared: SparedStatus, row: AcpSessionRow | undefined): string {
  const { sessionKey, sparedAt, memoryBytes } = spared;
  const origin = `left running on purpose by ${drawLease(spared)}, which ended ${drawTime(sparedAt)}`;
  return `${drawKey(sessionKey, row?.label)}  ${paint("cyan", "spared")}, ${describeMemory(memoryBytes)}, ${origin}`;
}

/** Only for a busy agent. A tool's title is not shown, since that is often its command. */
function drawWork({ busy, tool, awaitsApprovalSince, lastHeardAt }: TreeStatus): string[] {
  const since = (time: number): string => drawDuration(Date.now() - time);
  const facts = [
    awaitsApprovalSince && `waiting for an approval for ${since(awaitsApprovalSince)}`,
    tool && !awaitsApprovalSince && `running a tool (${tool.kind}) for ${since(tool.since)}`,
    lastHeardAt && `last heard ${since(lastHeardAt)} ago`,
  ].filter(Boolean);
  return busy && facts.length > 0 ? [`  ${escapeControls(facts.join(", "))}`] : [];
}

function drawSession(
  key: string | undefined,
  row: AcpSessionRow | undefined,
  trees: TreeStatus[],
): string {
  const owner = row?.ownerSessionKey === key ? undefined : row?.ownerSessionKey;
  const { memoryBytes, peakMemoryBytes, cpuMs, processCount } = sumUsage(trees);
  const folder = row?.cwd ?? trees[0]?.lease?.cwd;
  const usage = [
    describeMemory(memoryBytes),
    peakMemoryBytes !== undefined && `peak ${describeMemory(peakMemoryBytes)}`,
    drawCpuTime(cpuMs),
    count(processCount, "process", "processes"),
  ];
  const facts = [
    row?.agentId && `agent ${row.agentId}`,
    owner && `owner ${owner}`,
    drawActivity(trees),
    trees.length === 0 && (row?.closed ? "closed" : "no process"),
    folder && `in ${folder}`,
    ...(processCount > 0 ? usage : []),
    row?.interrupted &&
      `last turn interrupted ${drawTime(row.interrupted.at)}: ${describeInterruption(row.interrupted)}`,
  ];
  return `${drawKey(key, row?.label)}  ${escapeControls(facts.filter(Boolean).join(", "))}`.trimEnd();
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

export function isOrphan({ status }: TreeStatus): boolean {
  return status === "orphan";
}
