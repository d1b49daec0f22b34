import { reapState } from "../operator/index.ts";
import { finishCleanup } from "./report.ts";
import { findAllState, type Caller, type CommonOptions } from "./state-dir.ts";

export async function reap(
  options: CommonOptions & { dryRun?: boolean },
  caller: Caller,
): Promise<number> {
  const { dryRun = false, json } = options;
  const state = findAllState(options, caller);
  const report = await reapState({ ...state, dryRun });
  const ifEmpty = "Nothing to reap: no agent is running.";
  return finishCleanup(report, { stateDir: state.stateDir, dryRun, json, ifEmpty });
}
