/** The signals that are the command's business, and end nothing. */
import { constants } from "node:os";
import { stopBy } from "../platform/exit.ts";
import { sendSignal } from "../platform/signal.ts";
import { groupOf, STOPPING } from "../platform/terminal.ts";
import type { Container, ProcessSystem } from "../platform/types.ts";
import { request } from "./host.ts";
import type { Job } from "./terminal.ts";

const isInHostsGroup = request?.hostSession !== undefined;

export const PASSED_ON: NodeJS.Signals[] = [
  ...(["SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH", "SIGCONT"] as const),
  ...(isInHostsGroup ? (["SIGINT", "SIGQUIT", ...STOPPING] as const) : []),
];

type Circumstances = {
  ignored: readonly number[];
  job: Job | undefined;
  endings: { signal: NodeJS.Signals | undefined };
};

/** Listens from now on, since SIGUSR1 would open Node's inspector, and others would be fatal. */
export function forwardSignals(
  system: ProcessSystem,
  started: Promise<Container>,
  { ignored, job, endings }: Circumstances,
): void {
  for (const signal of job ? [...PASSED_ON, "SIGTSTP" as const] : PASSED_ON) {
    if (ignored.includes(constants.signals[signal])) continue;
    process.on(signal, () => {
      if (job?.mayBeFromKeyboard(signal)) return;
      // The SIGCONT that follows a SIGTERM is meant for the wrapper, whose teardown sends its own.
      if (signal === "SIGCONT" && endings.signal) return;
      void started.then(async ({ adapter, adapterPid }) => {
        // A wrapper that could not leave the host's group hears what the command has heard too.
        if (!adapter || (isInHostsGroup && groupOf(0) === groupOf(adapterPid))) return;
        await sendSignal(system, { ownChild: adapter }, signal);
      });
    });
  }
}

/**
 * Outside a terminal, the command's group stops and continues with the wrapper. It needs SIGSTOP,
 * since the kernel drops the other three in a session that has no shell.
 */
export function stopTogether(system: ProcessSystem, { adapter, groupId }: Container): () => void {
  async function stop(signal: NodeJS.Signals): Promise<void> {
    if (groupId === undefined) return;
    await sendSignal(system, { ownGroup: groupId }, "SIGSTOP");
    stopBy(signal);
    await sendSignal(system, { ownGroup: groupId }, "SIGCONT");
  }
  const signals = adapter && !request ? STOPPING : [];
  for (const signal of signals) process.on(signal, () => void stop(signal));
  return () => signals.forEach((signal) => process.removeAllListeners(signal));
}
