/**
 * This process stands where its caller expects the command to be. The command stays in the same
 * group, so it has the keyboard itself. What is sent to this process alone is passed on.
 */
import { constants } from "node:os";
import { intentOf, settlesWithin } from "../leases/internal.ts";
import type { LeasedTree, WrapperProcess } from "../leases/internal.ts";
import { stopBy } from "../platform/exit.ts";
import { ignoreSignal } from "../platform/rare-signals.ts";
import { sendSignal } from "../platform/signal.ts";
import {
  foregroundGroup,
  giveTerminalTo,
  groupOf,
  HAS_JOB_CONTROL,
  readCallersJob,
  reclaimTerminal,
  STOPPING,
} from "../platform/terminal.ts";
import type { ProcessSystem } from "../platform/types.ts";
import { Witness } from "./witness.ts";

const ENDING: NodeJS.Signals[] = ["SIGTERM", "SIGHUP"];
const PASSED_ON: NodeJS.Signals[] = [
  ...(["SIGINT", "SIGQUIT", "SIGWINCH", "SIGCONT"] as const),
  ...(["SIGUSR1", "SIGUSR2", "SIGALRM"] as const),
];
const SIGNALS = [...ENDING, ...STOPPING, ...PASSED_ON];
/** A wrapper that has started its command says so well within this time, unless it has been stopped. */
const START_LAG_MS = 1000;

export class Job {
  #stopSignal: NodeJS.Signals | undefined;
  #witness: Witness | undefined;
  readonly #started = Promise.withResolvers<WrapperProcess>();
  readonly #atStart = readCallersJob();
  readonly #group = this.#atStart.group;
  readonly #system: ProcessSystem;
  readonly #tree: LeasedTree;

  /** Listens from now on. A signal that comes before the command has started waits for it. */
  constructor(system: ProcessSystem, tree: LeasedTree) {
    this.#system = system;
    this.#tree = tree;
    if (!HAS_JOB_CONTROL) {
      // On Windows the command shares the console, and so has Ctrl-C itself.
      process.on("SIGINT", () => undefined);
      return;
    }
    this.#listen();
    // A Ctrl-Z that caught the witness in mid-fork would block this process, so in a terminal the
    // witness starts before the command. Elsewhere it starts beside the wrapper, which is quicker.
    const startWitness = (): void => void (this.#witness = new Witness(SIGNALS));
    if (this.#atStart.hasTerminal) startWitness();
    else void tree.spawned.then(startWitness);
  }

  follow(wrapper: WrapperProcess): void {
    if (!HAS_JOB_CONTROL) return;
    this.#started.resolve(wrapper);
    wrapper.onPaused = () => void this.#stopWithCommand();
    if (wrapper.reports.paused) void this.#stopWithCommand();
  }

  async finish(): Promise<void> {
    // This process may now be in the background, and still has to use the terminal.
    ignoreSignal(constants.signals.SIGTTOU);
    reclaimTerminal(this.#atStart);
    await this.#witness?.dismiss();
  }

  #listen(): void {
    for (const signal of SIGNALS) {
      const number = constants.signals[signal];
      if (this.#tree.request.ignoredSignals?.includes(number)) ignoreSignal(number);
      else process.on(signal, () => void this.#passOn(signal));
    }
  }

  async #passOn(signal: NodeJS.Signals): Promise<void> {
    const tree = this.#tree;
    if (STOPPING.includes(signal)) {
      this.#stopSignal = signal;
      // Until its command runs, the wrapper is in this group. Ctrl-Z then stops it, and the shell waits for us.
      if (!(await settlesWithin(this.#started.promise, START_LAG_MS))) {
        this.#stopSignal = undefined;
        stopBy(signal);
        return;
      }
    }
    if (ENDING.includes(signal)) tree.intend(intentOf("closed", `exec was sent ${signal}`));
    const wrapper = await this.#started.promise;
    const hadExited = !!wrapper.reports.exited;
    // A command that is a shell has made a group of its own.
    const commandsGroup = groupOf(tree.lease.adapterPid ?? 0);
    const isInGroup = commandsGroup === this.#group;
    const hasHadIt = (await this.#witness?.hasHeard(signal)) && isInGroup;

    if (signal === "SIGCONT" && !isInGroup && foregroundGroup() === this.#group && !hadExited) {
      giveTerminalTo(commandsGroup);
    }
    // If the command has stopped meanwhile, it may have been continued too, and must not stop again.
    if (STOPPING.includes(signal) && this.#stopSignal === undefined) return;
    if (!hasHadIt) await sendSignal(this.#system, { ownChild: wrapper.child }, signal);
    if (ENDING.includes(signal)) void tree.stop();
  }

  /** A shell watches this process, and continues the whole group. */
  async #stopWithCommand(): Promise<void> {
    const signal = this.#stopSignal ?? (foregroundGroup() === undefined ? undefined : "SIGTSTP");
    const command = await this.#system
      .find(this.#tree.lease.adapterPid ?? 0)
      .catch(() => undefined);
    this.#stopSignal = undefined;
    if (signal && this.#atStart.callerIsShell && command?.stopped) stopBy(signal);
  }
}
