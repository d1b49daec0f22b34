/**
 * In a terminal the command stays in the group that the shell made, so the keyboard, a resize and
 * the rest of a pipeline work as they would without a wrapper. It is the wrapper that leaves.
 */
import { constants } from "node:os";
import { stopBy } from "../platform/exit.ts";
import { ignoreSignal } from "../platform/rare-signals.ts";
import { sendSignal } from "../platform/signal.ts";
import {
  foregroundGroup,
  giveTerminalTo,
  HAS_JOB_CONTROL,
  isTerminal,
  joinGroup,
  leaveGroup,
  ownSession,
  readCallersJob,
  reclaimTerminal,
  startSession,
} from "../platform/terminal.ts";
import type { Container, ProcessSystem } from "../platform/types.ts";
import { report } from "./host.ts";
import { STDERR, STDIN, STDOUT } from "./stdio.ts";

const FROM_TERMINAL = ["SIGINT", "SIGQUIT", "SIGTSTP", "SIGWINCH", "SIGCONT"];
/** Node may tell of a signal this long after it came. */
const SIGNAL_LAG_MS = 100;

/** Whether a person, and not a client, is at the other end. */
export function wasTyped(): boolean {
  return isTerminal(STDIN) || isForegroundJob();
}

/** If stdin is a terminal, or the user has typed the command with its input from elsewhere. */
export function findJob(): Job | undefined {
  const hasTerminal = (): boolean => [STDIN, STDOUT, STDERR].some(isTerminal);
  return HAS_JOB_CONTROL && hasTerminal() && wasTyped() ? new Job() : undefined;
}

/** A shell gives a typed command a group of its own, and gives that group the keyboard. */
function isForegroundJob(): boolean {
  const { callerIsShell, hasTerminal } = readCallersJob();
  return callerIsShell && hasTerminal;
}

/**
 * For a command that stays in its host's group. From a session of its own, the wrapper outlives
 * whatever hits that group, and tells the host when the command is stopped.
 */
export function leaveHostsJob(system: ProcessSystem, { adapterPid }: Container): void {
  if (!HAS_JOB_CONTROL) return;
  startSession();
  async function reportPause(): Promise<void> {
    const command = await system.find(adapterPid).catch(() => undefined);
    if (command?.stopped && command.parentPid === process.pid) report({ type: "paused" });
  }
  process.on("SIGCHLD", () => void reportPause());
  void reportPause();
}

export class Job {
  #isInGroup = true;
  #leaving: NodeJS.Timeout | undefined;
  readonly #atStart = readCallersJob();
  readonly #group = this.#atStart.group;

  /** While the wrapper is in the job's group, the command has had such a signal too. */
  mayBeFromKeyboard(signal: NodeJS.Signals): boolean {
    return this.#isInGroup && FROM_TERMINAL.includes(signal);
  }

  /** For once the command has started. Returns a function that stops following it. */
  follow(system: ProcessSystem, container: Container): () => void {
    ignoreSignal(constants.signals.SIGTTOU);
    // No shell controls the session's first group. Leaving it would let Ctrl-Z stop it for good.
    if (this.#group === ownSession()) return () => undefined;
    this.#leaveGroup();
    if (!this.#atStart.callerIsShell) return () => undefined;
    const onChild = (): void => void this.#stopWith(system, container);
    process.on("SIGCHLD", onChild);
    onChild();
    return () => process.off("SIGCHLD", onChild);
  }

  giveBackTerminal(): void {
    reclaimTerminal(this.#atStart);
  }

  /** The shell watches the wrapper, and continues the job's group. */
  async #stopWith(system: ProcessSystem, { adapter, adapterPid }: Container): Promise<void> {
    const command = await system.find(adapterPid).catch(() => undefined);
    if (!adapter || !command?.stopped || command.parentPid !== process.pid) return;
    clearTimeout(this.#leaving);
    this.#isInGroup = true;
    joinGroup(this.#group);
    stopBy("SIGTSTP");
    this.#leaveGroup();

    // A command that is a shell has made a group of its own.
    const { groupId = this.#group } = command;
    if (groupId === this.#group) return;
    if (foregroundGroup() === this.#group) giveTerminalTo(groupId);
    await sendSignal(system, { ownChild: adapter }, "SIGCONT");
  }

  #leaveGroup(): void {
    if (leaveGroup()) this.#leaving = setTimeout(() => (this.#isInGroup = false), SIGNAL_LAG_MS);
  }
}
