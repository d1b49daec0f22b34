import {
  describeMemory,
  type AcpxProcessLease,
  type ProcessStatus,
  type ProcessSummary,
} from "../leases/internal.ts";
import { SHORT_ID_CHARS } from "../operator/index.ts";
import { escapeControls } from "../platform/escape.ts";
import { paint } from "./print.ts";
import { drawDuration } from "./time.ts";

const ROLES = { terminal: " (a terminal command)", probe: " (a check of the agent's program)" };

/** One line for each process, under its parent. */
export function drawTree(
  processes: ProcessStatus[],
  isMarked?: (entry: ProcessStatus) => boolean,
): string[] {
  const pids = new Set(processes.map(({ pid }) => pid));
  const byParent = Map.groupBy(
    processes.toSorted((a, b) => a.startedAt - b.startedAt || a.pid - b.pid),
    ({ parentPid }) => (pids.has(parentPid) ? parentPid : undefined),
  );
  const draw = (parentPid: number | undefined, indent: string): string[] =>
    (byParent.get(parentPid) ?? []).flatMap((entry, index, siblings) => {
      const isLast = index === siblings.length - 1;
      const line = `${indent}${isLast ? "└─" : "├─"} ${describe(entry)}${isMarked?.(entry) ? paint("bold", "  ◀") : ""}`;
      return [line, ...draw(entry.pid, `${indent}${isLast ? "   " : "│  "}`)];
    });
  return draw(undefined, "  ");
}

export function drawKey(sessionKey = "(unknown session)", label?: string): string {
  return paint(
    "bold",
    escapeControls(label === undefined ? sessionKey : `${sessionKey} (${label})`),
  );
}

export function drawLease({
  leaseId,
  role,
}: Partial<Pick<AcpxProcessLease, "leaseId" | "role">>): string {
  if (leaseId === undefined) return "no lease";
  return `lease ${escapeControls(leaseId.slice(0, SHORT_ID_CHARS))}${role ? ROLES[role] : ""}`;
}

export function drawProcess({ name, pid }: ProcessSummary): string {
  return `${escapeControls(name)} (${pid})`;
}

export function count(number: number, one: string, many = `${one}s`): string {
  return `${number} ${number === 1 ? one : many}`;
}

function describe(entry: ProcessStatus): string {
  const { startedAt, memoryBytes, cpuPercent, ports = [] } = entry;
  const facts = [
    drawDuration(Date.now() - startedAt),
    memoryBytes !== undefined && describeMemory(memoryBytes),
    cpuPercent !== undefined && `${cpuPercent}% CPU`,
    ports.length > 0 && `${ports.length === 1 ? "port" : "ports"} ${ports.join(" ")}`,
  ].filter(Boolean);
  const spared = entry.sparedBecause ? paint("cyan", `  spared: ${entry.sparedBecause}`) : "";
  return `${drawProcess(entry)}  ${paint("dim", facts.join(", "))}${spared}`;
}
