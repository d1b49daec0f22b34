import { userInfo } from "node:os";
import { stopState } from "../operator/index.ts";
import { UsageError } from "./exit.ts";
import { finishCleanup } from "./report.ts";
import { findAllState, type Caller, type CommonOptions } from "./state-dir.ts";

export type StopOptions = CommonOptions & {
  reason?: string;
  dryRun?: boolean;
  pid?: number[];
  port?: number[];
  spared?: boolean;
};

export async function stop(
  targets: string[],
  options: StopOptions,
  caller: Caller,
): Promise<number> {
  const { reason, dryRun = false, json, pid: pids, port: ports, spared } = options;
  const isAboutProcess = (pids ?? ports) !== undefined;
  if (isAboutProcess && targets.length > 0) {
    throw new UsageError(
      "Give either a session's name, or --pid or --port. A process needs no name.",
    );
  }
  if (!isAboutProcess && !spared && targets.length === 0) {
    throw new UsageError("Say what to stop: a session's name, --pid, --port or --spared.");
  }
  const state = findAllState(options, caller);
  const stoppedBy = `${userName()} (${caller.command} stop)`;
  const report = await stopState({
    ...state,
    targets,
    pids,
    ports,
    spared,
    reason,
    stoppedBy,
    dryRun,
  });
  const ifEmpty = spared
    ? "Nothing to stop: nothing that was spared is still running."
    : `Nothing to stop: it has no process. "${caller.command} history" says how it ended.`;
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
