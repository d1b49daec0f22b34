import { reapState, type TreeReport } from "../controller/index.ts";
import { drawLeaseId, drawReport } from "./draw.ts";
import { EXIT } from "./exit.ts";
import { escapeControls, paint, print, printJson, warnOfProblem } from "./print.ts";
import { findExistingStateDir, type CommonOptions } from "./state-dir.ts";

const HEADLINES: Record<TreeReport["outcome"], string> = {
  stopped: "orphan",
  gone: "already gone",
  hosted: "left to its host",
  left: paint("yellow", "left alone"),
  incomplete: paint("red", "not cleared"),
};

export async function reap(options: CommonOptions & { dryRun?: boolean }): Promise<number> {
  const { dryRun = false } = options;
  const stateDir = findExistingStateDir(options);
  const { trees } = await reapState({ stateDir, dryRun, onEvent: warnOfProblem });

  if (options.json) printJson({ stateDir, dryRun, trees });
  else if (trees.length === 0) print("Nothing to reap: there is no unfinished lease.");
  else print(...trees.flatMap((tree) => [drawHeadline(tree), ...drawReport(tree, dryRun)]));

  const isUnsettled = ({ outcome }: TreeReport): boolean =>
    outcome === "left" || outcome === "incomplete";
  return trees.some(isUnsettled) ? EXIT.attention : EXIT.ok;
}

function drawHeadline({
  sessionKey = "(unknown session)",
  leaseId,
  outcome,
  reason,
}: TreeReport): string {
  return `${paint("bold", escapeControls(sessionKey))}  ${drawLeaseId(leaseId)}, ${HEADLINES[outcome]}: ${escapeControls(reason)}`;
}
