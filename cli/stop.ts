import { userInfo } from "node:os";
import { stopState } from "../operator/index.ts";
import { finishCleanup } from "./report.ts";
import { findExistingState, type Caller, type CommonOptions } from "./state-dir.ts";

export type StopOptions = CommonOptions & { reason?: string; dryRun?: boolean };

export async function stop(
  targets: string[],
  options: StopOptions,
  caller: Caller,
): Promise<number> {
  const { reason, dryRun = false, json } = options;
  const state = findExistingState(options, caller);
  const stoppedBy = `${userName()} (${caller.command} stop)`;
  const report = await stopState({ ...state, targets, reason, stoppedBy, dryRun });
  const ifEmpty = `Nothing to stop: it has no process. "${caller.command} history" says how it ended.`;
  return finishCleanup(report, { stateDir: state.stateDir, dryRun, json, ifEmpty });
}

function userName(): string {
  try {
    return process.env.SUDO_USER ?? userInfo().username;
  } catch {
    // A container's user often has no name.
    return `user ${process.getuid?.()}`;
  }
}
