import {
  describeEnding,
  describeInterruption,
  describeMemory,
  describeStatus,
  describeStoppedCommand,
  endOf,
  isFailure,
} from "../leases/internal.ts";
import {
  readHistory,
  type CommandEntry,
  type History,
  type HistoryEntry,
} from "../operator/index.ts";
import { escapeControls } from "../platform/escape.ts";
import { count, drawKey, drawLease } from "./draw.ts";
import { EXIT } from "./exit.ts";
import { paint, print, printJson } from "./print.ts";
import { findAllState, type Caller, type CommonOptions } from "./state-dir.ts";
import { drawCpuTime, drawDuration, drawTime } from "./time.ts";

export type HistoryOptions = CommonOptions & { since?: number; failed?: boolean; limit?: number };

const SCREENFUL = 20;

export async function history(
  target: string | undefined,
  options: HistoryOptions,
  caller: Caller,
): Promise<number> {
  const { since, failed, json, limit = json ? undefined : SCREENFUL } = options;
  const state = findAllState(options, caller);
  const found = await readHistory({ ...state, target, since, failed, limit });
  const { leases, total, stoppedCommands } = found;

  if (json) printJson({ stateDir: state.stateDir, ...found });
  else if (total + stoppedCommands.length === 0) {
    print("No agent has ended that matches, or it was too long ago.");
  } else {
    const entries = [
      ...leases.map((lease) => ({ at: endOf(lease), lines: drawEntry(lease) })),
      ...stoppedCommands.map((command) => ({ at: command.at, lines: drawCommand(command) })),
    ];
    print(
      entries
        .sort((a, b) => b.at - a.at)
        .flatMap(({ lines }) => lines)
        .join("\n"),
    );
    if (leases.length > 0) print(drawTotals(found));
    if (total > leases.length) print(`${total - leases.length} more. Raise --limit to see them.`);
    if (leases.some(({ hasStderr, stderr }) => hasStderr && stderr === undefined)) {
      print(`To read the stderr that was kept, run "${caller.command} history LEASE_ID".`);
    }
  }
  return EXIT.ok;
}

function drawTotals({ leases, totals: { cpuMs, runMs, peakMemoryBytes } }: History): string {
  const peak =
    peakMemoryBytes > 0 ? `, and the highest peak was ${describeMemory(peakMemoryBytes)}` : "";
  return `In total, ${count(leases.length, "lease")} ran for ${drawDuration(runMs)} and used ${drawCpuTime(cpuMs)}${peak}.`;
}

function drawCommand(command: CommandEntry): string[] {
  return [
    `${drawTime(command.at)}  ${drawKey(command.sessionKey)}  ${drawLease(command)}, one command`,
    `  ${escapeControls(describeStoppedCommand(command))}`,
  ];
}

function drawEntry(entry: HistoryEntry): string[] {
  const { sessionKey, startedAt, endedAt, ending, spared, stopped, hasStderr, stderr } = entry;
  const facts = [
    drawLease(entry),
    endedAt !== undefined && `ran for ${drawDuration(endedAt - startedAt)}`,
    ending?.cpuMs !== undefined && drawCpuTime(ending.cpuMs),
    ending?.peakMemoryBytes !== undefined && `peak ${describeMemory(ending.peakMemoryBytes)}`,
    hasStderr && "stderr kept",
  ].filter(Boolean);
  const list = (title: string, processes: HistoryEntry["stopped"]): string[] => {
    const names = processes?.map(({ name, pid }) => `${name} (${pid})`).join(", ");
    return names ? [`  ${title}: ${escapeControls(names)}`] : [];
  };
  const output = stderr?.split(/\r?\n/).map((line) => `  │ ${escapeControls(line, "\t")}`);
  return [
    `${drawTime(endOf(entry))}  ${drawKey(sessionKey, entry.label)}  ${facts.join(", ")}`,
    `  ${drawEnding(entry)}`,
    ...(entry.interrupted
      ? [`  a turn was interrupted: ${describeInterruption(entry.interrupted)}`]
      : []),
    ...list("stopped with it", stopped),
    ...list(
      "left running on purpose",
      spared?.filter(({ hasEnded }) => !hasEnded),
    ),
    ...list(
      "spared, but ended since",
      spared?.filter(({ hasEnded }) => hasEnded),
    ),
    ...(output ? ["  its stderr ended with:", ...output] : []),
  ];
}

function drawEnding({ ending }: HistoryEntry): string {
  if (!ending) return "no cause was kept";
  const status = ending.cause === "exited" ? undefined : describeStatus(ending);
  const text = escapeControls(`${describeEnding(ending)}${status ? ` (${status})` : ""}`);
  return isFailure(ending) ? paint("red", text) : text;
}
