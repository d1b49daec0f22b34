import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Readable, type Duplex, type Writable } from "node:stream";
import { signalName } from "../../platform/exit.ts";
import { sendSignal } from "../../platform/signal.ts";
import type { ExitStatus, ProcessSystem } from "../../platform/types.ts";
import {
  CHANNEL_VARIABLE,
  type ChannelRequest,
  type HostOrder,
  type WrapperReport,
} from "../../wrapper/channel.ts";
import type { Ending } from "../store/ending.ts";
import { OutputPipes } from "./output-pipes.ts";
import { DRAIN_MS, drained, Relay, whenClosed } from "./relay.ts";
import type { SpawnPlan } from "./request.ts";

const STDERR_TAIL_BYTES = 8192;
const UNREAD_STDERR_BYTES = 1024 * 1024;

export type Status = Pick<Ending, "exitCode" | "signal">;
type Reports = { [Report in WrapperReport as Report["type"]]?: Report & { at: number } };

/** A failure carries an errno's name as its `code`, and the command's words in its message. */
export async function spawnWrapper(plan: SpawnPlan): Promise<WrapperProcess> {
  const [program, ...args] = plan.command;
  const pipes = new OutputPipes([1, 2].filter((fd) => plan.stdio[fd] === "pipe"));
  const channelFd = plan.stdio.length;
  const request: ChannelRequest = {
    ...plan.channel,
    channelFd,
    descriptors: [...plan.stdio.keys()].filter((fd) => fd > 2 && plan.stdio[fd] !== "ignore"),
    heldOutput: pipes.readers.map((_, index) => channelFd + 1 + index),
  };
  // The wrapper survives whatever hits the host's group, or on Windows libuv's Job. A wrapper whose
  // command stays in that group leaves it by itself.
  const detached = request.hostSession === undefined;
  try {
    const child =
      plan.standby?.take(plan, request) ??
      spawn(program, args, {
        cwd: plan.cwd,
        env: { ...plan.env, [CHANNEL_VARIABLE]: JSON.stringify(request) },
        stdio: [
          ...plan.stdio.map((how, fd) => pipes.writerOf(fd) ?? how),
          "pipe",
          ...pipes.readers,
        ],
        detached,
        windowsHide: detached,
      });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    return new WrapperProcess(child, child.pid, pipes, channelFd);
  } catch (error) {
    pipes.close();
    throw error;
  }
}

/** A wrapper as its parent sees it: its streams, what it has reported, and its exit. */
export class WrapperProcess {
  readonly pid: number;
  readonly stdin: Writable | null;
  /** Empty, as is `stderr`, if the command writes somewhere else. */
  readonly stdout: Relay;
  readonly stderr: Relay;
  readonly reports: Reports = {};
  /** The wrapper has exited, and all that it reported has been read. */
  readonly exited: Promise<void>;
  /** The command has started, or never will. */
  readonly commandStarted: Promise<void>;
  /** The command has exited, or nobody is left to say so. */
  readonly commandExited: Promise<void>;
  /** The wrapper, which carries the command's descriptors beyond stdio, and its IPC channel. */
  readonly child: ChildProcess;
  /** Called whenever a command in this process's group has been stopped, as by Ctrl-Z. */
  onPaused: (() => void) | undefined;
  #stderrTail = Buffer.alloc(0);
  readonly #channel: Duplex;

  constructor(child: ChildProcess, pid: number, pipes: OutputPipes, channelFd: number) {
    const stdout = pipes.takeStream(1) ?? child.stdout ?? Readable.from([]);
    const stderr = pipes.takeStream(2) ?? child.stderr ?? Readable.from([]);
    const channel = (this.#channel = child.stdio[channelFd] as Duplex);
    this.child = child;
    this.pid = pid;
    this.stdin = child.stdin?.on("error", () => undefined) ?? null;
    this.stdout = new Relay(stdout);
    this.stderr = new Relay(stderr, UNREAD_STDERR_BYTES);
    this.stdout.onAbandon = () => pipes.refuse(1);
    this.stderr.onAbandon = () => pipes.refuse(2);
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
    // As Node does for a child, so that what the command has left sees the end of input.
    void this.commandExited.then(() => this.stdin?.destroy());
  }

  get isRunning(): boolean {
    return this.child.exitCode === null && this.child.signalCode === null;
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
    const { exitCode, signalCode } = this.child;
    return { ...(exitCode !== null && { exitCode }), ...(signalCode && { signal: signalCode }) };
  }

  /** Asks for the teardown. It needs no listing and no file descriptor. */
  async terminate(system: ProcessSystem): Promise<boolean> {
    const target = { ownChild: this.child };
    const outcome = await sendSignal(system, target, "SIGTERM");
    await sendSignal(system, target, "SIGCONT");
    return outcome === "sent";
  }

  /** Gives its teardown other periods than those that it was started with. */
  order(order: HostOrder): void {
    if (this.isRunning) this.#channel.write(`${JSON.stringify(order)}\n`);
  }

  async drain({ isEmpty, hasSpared }: { isEmpty: boolean; hasSpared: boolean }): Promise<void> {
    const limitMs = isEmpty && !hasSpared ? DRAIN_MS.free : DRAIN_MS.perhapsHeld;
    await Promise.all([this.stdout, this.stderr].map((relay) => relay.drain(limitMs, hasSpared)));
    // One that is beyond reach must not keep the host alive.
    this.child.unref();
  }

  #take(line: string): void {
    try {
      const report = JSON.parse(line) as WrapperReport;
      Object.assign(this.reports, { [report.type]: { ...report, at: performance.now() } });
      if (report.type === "paused") this.onPaused?.();
    } catch {
      // A script of the user's in front of the wrapper may write here too.
    }
  }
}

function nameStatus(status: ExitStatus): Status {
  if ("code" in status) return { exitCode: status.code };
  return { signal: signalName(status.signal) ?? `signal ${status.signal}` };
}
