import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { signalName } from "../../platform/exit.ts";
import { sendSignal } from "../../platform/signal.ts";
import type { Command, ExitStatus, ProcessSystem } from "../../platform/types.ts";
import { CHANNEL_FD, type WrapperReport } from "../../wrapper/channel.ts";
import type { Ending } from "../store/ending.ts";
import { DRAIN_MS, drained, Relay, whenClosed } from "./relay.ts";

const STDERR_TAIL_BYTES = 8192;
const UNREAD_STDERR_BYTES = 1024 * 1024;

export type SpawnPlan = {
  command: Command;
  cwd?: string;
  env: NodeJS.ProcessEnv;
  hasInput: boolean;
};

export type Status = Pick<Ending, "exitCode" | "signal">;
type Reports = { [Report in WrapperReport as Report["type"]]?: Report & { at: number } };

/** A failure carries an errno's name as its `code`, and the command's words in its message. */
export async function spawnWrapper(plan: SpawnPlan): Promise<WrapperProcess> {
  const [program, ...args] = plan.command;
  const child = spawn(program, args, {
    cwd: plan.cwd,
    env: plan.env,
    stdio: [plan.hasInput ? "pipe" : "ignore", "pipe", "pipe", "pipe"],
    // The wrapper survives whatever hits the host's group, or on Windows libuv's Job.
    detached: true,
    windowsHide: true,
  });
  if (child.pid === undefined) throw (await once(child, "error"))[0];
  return new WrapperProcess(child, child.pid);
}

/** A wrapper as its parent sees it: its streams, what it has reported, and its exit. */
export class WrapperProcess {
  readonly pid: number;
  readonly stdin: Writable | null;
  readonly stdout: Relay;
  readonly stderr: Relay;
  readonly reports: Reports = {};
  /** The wrapper has exited, and all that it reported has been read. */
  readonly exited: Promise<void>;
  /** The command has started, or never will. */
  readonly commandStarted: Promise<void>;
  /** The command has exited, or nobody is left to say so. */
  readonly commandExited: Promise<void>;
  #stderrTail = Buffer.alloc(0);
  readonly #child: ChildProcess;

  constructor(child: ChildProcess, pid: number) {
    const [stdout, stderr, channel] = [1, 2, CHANNEL_FD].map((fd) => child.stdio[fd]) as [
      Readable,
      Readable,
      Readable,
    ];
    this.#child = child;
    this.pid = pid;
    this.stdin = child.stdin?.on("error", () => undefined) ?? null;
    this.stdout = new Relay(stdout);
    this.stderr = new Relay(stderr, UNREAD_STDERR_BYTES);
    stderr.on("data", (chunk: Buffer) => {
      this.#stderrTail = Buffer.concat([this.#stderrTail, chunk]).subarray(-STDERR_TAIL_BYTES);
    });

    const channelClosed = whenClosed(channel);
    this.exited = once(child, "exit").then(async () => {
      await drained(channelClosed, DRAIN_MS.free);
      channel.destroy();
    });
    const lines = createInterface(channel).on("error", () => undefined);
    lines.on("line", (line) => this.#take(line));
    const reported = (type: keyof Reports): Promise<void> =>
      new Promise((resolve) => lines.on("line", () => type in this.reports && resolve()));
    this.commandStarted = Promise.race([reported("started"), this.exited]);
    this.commandExited = Promise.race([reported("exited"), this.exited]);
  }

  get isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  get stderrTail(): string {
    return this.#stderrTail.toString();
  }

  /** The command's, where known. */
  get status(): Status {
    const { exited } = this.reports;
    return exited ? nameStatus(exited.status) : {};
  }

  get ownStatus(): Status {
    const { exitCode, signalCode } = this.#child;
    return { ...(exitCode !== null && { exitCode }), ...(signalCode && { signal: signalCode }) };
  }

  /** Asks for the teardown. It needs no listing and no file descriptor. */
  async terminate(system: ProcessSystem): Promise<boolean> {
    const target = { ownChild: this.#child };
    const outcome = await sendSignal(system, target, "SIGTERM");
    await sendSignal(system, target, "SIGCONT");
    return outcome === "sent";
  }

  async drain(isTreeEmpty: boolean): Promise<void> {
    const limitMs = isTreeEmpty ? DRAIN_MS.free : DRAIN_MS.perhapsHeld;
    await Promise.all([this.stdout.drain(limitMs), this.stderr.drain(limitMs)]);
    // One that is beyond reach must not keep the host alive.
    this.#child.unref();
  }

  #take(line: string): void {
    try {
      const report = JSON.parse(line) as WrapperReport;
      Object.assign(this.reports, { [report.type]: { ...report, at: performance.now() } });
    } catch {
      // A script of the user's in front of the wrapper may write here too.
    }
  }
}

function nameStatus(status: ExitStatus): Status {
  if ("code" in status) return { exitCode: status.code };
  return { signal: signalName(status.signal) ?? `signal ${status.signal}` };
}
