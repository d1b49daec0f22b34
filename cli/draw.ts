import type { ProcessStatus, ProcessSummary, TreeReport } from "../controller/index.ts";
import { escapeControls, paint } from "./print.ts";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

/** One line for each process, under its parent. */
export function drawTree(processes: ProcessStatus[]): string[] {
  const pids = new Set(processes.map(({ pid }) => pid));
  const byParent = Map.groupBy(
    processes.toSorted((a, b) => a.startedAt - b.startedAt || a.pid - b.pid),
    ({ parentPid }) => (pids.has(parentPid) ? parentPid : undefined),
  );
  const draw = (parentPid: number | undefined, indent: string): string[] =>
    (byParent.get(parentPid) ?? []).flatMap((entry, index, siblings) => {
      const isLast = index === siblings.length - 1;
      const line = `${indent}${isLast ? "└─" : "├─"} ${describe(entry)}`;
      return [line, ...draw(entry.pid, `${indent}${isLast ? "   " : "│  "}`)];
    });
  return draw(undefined, "  ");
}

/** What a clean-up did to one tree, or would do. */
export function drawReport({ stopped, spared, survivors }: TreeReport, dryRun = false): string[] {
  const [stop, spare] = dryRun ? ["would stop", "would spare"] : ["stopped", "spared"];
  return [
    ...(stopped.length > 0 ? [`  ${stop} ${stopped.map(nameOf).join(", ")}`] : []),
    ...spared.map((entry) => `  ${spare} ${nameOf(entry)}: ${entry.reason}`),
    ...(survivors.length > 0
      ? [paint("red", `  could not stop ${survivors.map(nameOf).join(", ")}`)]
      : []),
  ];
}

export function drawLeaseId(leaseId: string | undefined): string {
  return leaseId === undefined ? "no lease" : `lease ${escapeControls(leaseId.slice(0, 8))}`;
}

function describe(entry: ProcessStatus): string {
  const seconds = Math.max(0, (Date.now() - entry.startedAt) / 1000);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  const memory =
    entry.residentBytes === undefined ? "" : `, ${Math.ceil(entry.residentBytes / 2 ** 20)} MiB`;
  const spared = entry.sparedBecause ? paint("cyan", `  spared: ${entry.sparedBecause}`) : "";
  return `${nameOf(entry)}  ${paint("dim", `${Math.floor(seconds / size)}${unit}${memory}`)}${spared}`;
}

function nameOf({ name, pid }: ProcessSummary): string {
  return `${escapeControls(name)} (${pid})`;
}
