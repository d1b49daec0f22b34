import { userInfo } from "node:os";
import type { TreeReport } from "../controller/index.ts";
import { stopState } from "../controller/operator.ts";
import { isCleared } from "../leases/cleanup/cleanup.ts";
import { drawLeaseId, drawReport } from "./draw.ts";
import { EXIT } from "./exit.ts";
import { escapeControls, paint, print, printJson, warnOfProblem } from "./print.ts";
import { findExistingStateDir, type CommonOptions } from "./state-dir.ts";

type StopOptions = CommonOptions & { reason?: string; dryRun?: boolean };

export async function stop(targets: string[], options: StopOptions): Promise<number> {
  const { reason, dryRun = false } = options;
  const stateDir = findExistingStateDir(options);
  const stoppedBy = `${userName()} (acpx-lifecycle stop)`;
  const report = await stopState({
    stateDir,
    targets,
    reason,
    stoppedBy,
    dryRun,
    onEvent: warnOfProblem,
  });
  const { trees } = report;

  if (options.json) printJson({ stateDir, dryRun, ...report });
  else if (trees.length === 0) print("Nothing to stop: it has no running process.");
  else print(...trees.flatMap((tree) => [drawHeadline(tree, dryRun), ...drawReport(tree, dryRun)]));
  return trees.every(isCleared) ? EXIT.ok : EXIT.attention;
}

function drawHeadline(
  { sessionKey = "", leaseId, outcome, reason }: TreeReport,
  dryRun: boolean,
): string {
  const what =
    outcome === "stopped"
      ? dryRun
        ? "would be stopped"
        : "stopped"
      : `${outcome}: ${escapeControls(reason)}`;
  return `${paint("bold", escapeControls(sessionKey))}  ${drawLeaseId(leaseId)}, ${what}`;
}

function userName(): string {
  try {
    return process.env.SUDO_USER ?? userInfo().username;
  } catch {
    // A container's user often has no name.
    return `user ${process.getuid?.()}`;
  }
}
