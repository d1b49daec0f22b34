/** What a host can tell of its own tree's end, beyond what a listing shows. */
import { pidExists } from "../../platform/kill.ts";
import { isCleared, type Cleanup, type TreeReport } from "../cleanup/cleanup.ts";
import { describeStatus, intentOf, type Ending, type Intent } from "../store/ending.ts";
import type { WrapperProcess } from "./wrapper-process.ts";

export type History = {
  wrapper?: WrapperProcess;
  /** Whoever asked for the end while the command still ran. */
  intent?: Intent;
  startFailure?: string;
  isConfirmed: boolean;
  /** The command was found running after its wrapper had gone. */
  outlivedWrapper: boolean;
};

export function decideEnding(history: History): Ending {
  const { wrapper, intent, startFailure, isConfirmed, outlivedWrapper } = history;
  const status = outlivedWrapper ? {} : wrapper?.status;
  // A command that has crashed in part may still exit cleanly when it is stopped.
  if (intent) return intent.cause === "exited" ? intent : { ...intent, ...status };
  if (!wrapper || startFailure !== undefined) return intentOf("failed-to-start", startFailure);

  const { started, exited, stopping } = wrapper.reports;
  if (outlivedWrapper || (started && !exited)) {
    return intentOf("wrapper-died", describeStatus(wrapper.ownStatus));
  }
  const wasTold = stopping && exited && stopping.at < exited.at;
  const reason = wasTold ? "another program signalled its wrapper" : undefined;
  return { ...intentOf(isConfirmed ? "exited" : "failed-to-start", reason), ...status };
}

/** Corrects a report with the wrapper's word, which comes from the kernel and needs no listing. */
export function reconcile(
  cleanup: Cleanup,
  wrapper: WrapperProcess | undefined,
  { wasAsked, isRetry }: { wasAsked: boolean; isRetry: boolean },
): TreeReport {
  const { evidence } = cleanup;
  const report = cleanup.report();
  if (evidence instanceof Error) report.problem = evidence.message;
  const survivors = wrapper ? wrapper.reports.done?.survivors : [];
  const isVouchedFor = evidence instanceof Error && survivors !== undefined;
  if (!isCleared(report) && !isVouchedFor) return { ...report, outcome: "incomplete" };

  const isHidden = (pid: number): boolean =>
    !report.stopped.some((member) => member.pid === pid) && pidExists(pid);
  const hidden = (survivors ?? []).filter(isHidden);
  // A wrapper can also know of a child that it cannot name.
  const isUnexplained = !isRetry && !!survivors?.length && cleanup.signalled.length === 0;
  if (hidden.length > 0 || isUnexplained) {
    return {
      ...report,
      outcome: "incomplete",
      reason:
        "its wrapper could not stop processes that cannot be seen from here; stop them as root",
      survivors: hidden.map((pid) => ({ pid, parentPid: 0, name: "?" })),
    };
  }
  const wasStopped = wasAsked || cleanup.signalled.length > 0;
  return wasStopped
    ? { ...report, outcome: "stopped" }
    : { ...report, outcome: "gone", stopped: [] };
}
