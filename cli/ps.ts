import { inspectState, type AcpSessionRow, type TreeStatus } from "../controller/index.ts";
import { drawLeaseId, drawTree } from "./draw.ts";
import { EXIT } from "./exit.ts";
import { escapeControls, paint, print, printJson, warnOfProblem } from "./print.ts";
import { findExistingStateDir, type CommonOptions } from "./state-dir.ts";

/** Among more sessions than this, only those with a process are shown. */
const MOST_LISTED = 500;

const LABELS: Record<TreeStatus["status"], string> = {
  live: paint("green", "live"),
  orphan: paint(["bold", "red"], "ORPHAN"),
  gone: paint("dim", "gone"),
  unknown: paint("yellow", "unknown"),
};

export async function ps(options: CommonOptions & { all?: boolean }): Promise<number> {
  const stateDir = findExistingStateDir(options);
  const maxRecords = options.all || options.json ? undefined : MOST_LISTED;
  const { sessions, trees, unlisted } = await inspectState({
    stateDir,
    maxRecords,
    onEvent: warnOfProblem,
  });
  const orphans = trees.filter(({ status }) => status === "orphan").length;

  if (options.json) {
    printJson({ stateDir, sessions, trees });
  } else {
    const rows = new Map<string | undefined, AcpSessionRow>(sessions.map((row) => [row.key, row]));
    const running = Map.groupBy(trees, ({ sessionKey }) => sessionKey);
    for (const { key, closed } of sessions) {
      if (running.has(key) || (closed && !options.all)) continue;
      print(
        `${drawSession(key, rows.get(key))}  ${paint("dim", closed ? "closed" : "no process")}`,
      );
    }
    for (const [key, itsTrees] of running)
      print(drawSession(key, rows.get(key)), ...itsTrees.flatMap(drawStatus));

    if (unlisted) print(paint("dim", `${unlisted} more have no process. --all lists them.`));
    const advice = orphans > 0 ? ' Stop the orphans with "acpx-lifecycle reap".' : "";
    print(
      `Sessions: ${sessions.length + (unlisted ?? 0)}. Trees: ${trees.length}. Orphans: ${orphans}.${advice}`,
    );
  }
  return orphans > 0 ? EXIT.attention : EXIT.ok;
}

function drawSession(key: string | undefined, row: AcpSessionRow | undefined): string {
  const owner = row?.ownerSessionKey === key ? undefined : row?.ownerSessionKey;
  const facts = [row?.agentId && `agent ${row.agentId}`, owner && `owner ${owner}`].filter(Boolean);
  return `${paint("bold", escapeControls(key ?? "(unknown session)"))}  ${escapeControls(facts.join(", "))}`.trimEnd();
}

function drawStatus({ status, leaseId, lease, reason, processes }: TreeStatus): string[] {
  const state = lease ? ` (${lease.state})` : "";
  return [
    `  ${LABELS[status]}  ${drawLeaseId(leaseId)}${state}: ${escapeControls(reason)}`,
    ...drawTree(processes),
  ];
}
