/** What a clean-up did, or would do. */
import type { CleanupReport, TreeReport } from "../leases/internal.ts";
import { escapeControls } from "../platform/escape.ts";
import { drawKey, drawLease, drawProcess } from "./draw.ts";
import { EXIT } from "./exit.ts";
import { paint, print, printJson } from "./print.ts";

type Occasion = { stateDir: string; dryRun: boolean; json?: boolean; ifEmpty: string };

const PARTS = { process: "one command: ", spared: "what it spared: " };

/** Prints the report, and returns the exit code. */
export function finishCleanup(
  report: CleanupReport,
  { stateDir, dryRun, json, ifEmpty }: Occasion,
): number {
  if (json) printJson({ stateDir, dryRun, ...report });
  else if (report.trees.length === 0) print(ifEmpty);
  else {
    for (const tree of report.trees) {
      const headline = `${drawKey(tree.sessionKey)}  ${drawLease(tree)}, ${tree.part ? PARTS[tree.part] : ""}${drawOutcome(tree, dryRun)}`;
      print(headline, ...drawReport(tree, dryRun));
    }
  }
  const isUnsettled = ({ outcome }: TreeReport): boolean =>
    outcome === "left" || outcome === "incomplete";
  return report.trees.some(isUnsettled) ? EXIT.attention : EXIT.ok;
}

export function drawOutcome({ outcome, reason }: TreeReport, dryRun = false): string {
  return {
    stopped: dryRun ? "would be stopped" : "stopped",
    gone: "already gone",
    hosted: "still in use: the program that started it is running",
    left: `${paint("yellow", "left alone")}, because ${escapeControls(reason)}`,
    incomplete: `${paint("red", "not cleared")}: ${escapeControls(reason)}`,
  }[outcome];
}

export function drawReport({ stopped, spared, survivors }: TreeReport, dryRun = false): string[] {
  const [stop, spare] = dryRun ? ["would stop", "would spare"] : ["stopped", "spared"];
  return [
    ...(stopped.length > 0 ? [`  ${stop} ${stopped.map(drawProcess).join(", ")}`] : []),
    ...spared.map((entry) => `  ${spare} ${drawProcess(entry)}: ${entry.reason}`),
    ...(survivors.length > 0
      ? [paint("red", `  could not stop ${survivors.map(drawProcess).join(", ")}`)]
      : []),
  ];
}
