import { pruneState } from "../operator/index.ts";
import { count, drawKey } from "./draw.ts";
import { EXIT, UsageError } from "./exit.ts";
import { print, printJson } from "./print.ts";
import { findExistingState, type Caller, type CommonOptions } from "./state-dir.ts";
import { drawTime } from "./time.ts";

export type PruneOptions = CommonOptions & { olderThan: number; dryRun?: boolean };

export async function prune(options: PruneOptions, caller: Caller): Promise<number> {
  const { olderThan: closedBefore, dryRun = false, json } = options;
  if (closedBefore > Date.now()) {
    throw new UsageError(
      "--older-than names a time that is still to come. Give an age, such as 30d.",
    );
  }
  const state = findExistingState(options, caller);
  const report = await pruneState({ ...state, closedBefore, dryRun }, await caller.loadIsInUse?.());
  const { sessions, problem } = report;

  if (json) printJson({ stateDir: state.stateDir, dryRun, ...report });
  else {
    for (const { sessionKey, closedAt } of sessions) {
      print(`${drawKey(sessionKey)}  closed ${drawTime(closedAt)}`);
    }
    print(
      `${dryRun ? "Would remove" : "Removed"} ${count(sessions.length, "session")} closed before ${drawTime(closedBefore)}.`,
    );
  }
  return problem === undefined ? EXIT.ok : EXIT.failed;
}
