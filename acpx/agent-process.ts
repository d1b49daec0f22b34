import { EventEmitter } from "node:events";
import { Readable, type Writable } from "node:stream";
import { drained, whenClosed, type LeasedTree, type WrapperProcess } from "../leases/internal.ts";
import { keepMessages, slowly, watchInput, type Message } from "./messages.ts";

export type Exit = { exitCode: number | null; signal: string | null };

type Events = {
  exit: [exitCode: number | null, signal: string | null];
  /** The agent has sent a request or a notification. */
  message: [message: Message];
  /** The agent has answered a request for this method. */
  answer: [method: string, error: unknown];
  /** The host has answered the agent's request with this id. */
  answered: [id: unknown];
  flood: [];
};

/** What ACPX holds in place of a child process. It has no way to signal, and exits as the agent did. */
export class AgentProcess extends EventEmitter<Events> {
  readonly pid: number;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<void>;
  #exit: Exit | undefined;

  constructor(tree: LeasedTree, wrapper: WrapperProcess) {
    super();
    this.pid = wrapper.pid;
    const awaited = new Map<unknown, string>();
    this.stdin = watchInput(wrapper.stdin, ({ id, method }) => {
      if (method === undefined) this.emit("answered", id);
      else if (id !== undefined) awaited.set(id, method);
    });
    const accept = (message: Message): boolean => {
      const asked = awaited.get(message.id);
      if (message.method !== undefined) this.emit("message", message);
      else if (asked !== undefined) this.emit("answer", asked, message.error);
      return message.method !== undefined || awaited.delete(message.id);
    };
    const messages = keepMessages(wrapper.stdout, accept, () => this.emit("flood"));
    this.stdout = Readable.from(messages, { objectMode: false });
    this.stderr = Readable.from(slowly(wrapper.stderr), { objectMode: false });
    this.stderr.on("error", () => undefined);
    this.exited = waitForExit(tree, wrapper, [this.stdout]).then((exit) => {
      this.#exit = exit;
      this.emit("exit", exit.exitCode, exit.signal);
    });
  }

  get exitCode(): number | null {
    return this.#exit?.exitCode ?? null;
  }

  get signalCode(): string | null {
    return this.#exit?.signal ?? null;
  }
}

/** Resolves once `output` has been read too. If the command's status died with its wrapper, the wrapper's stands in. */
export async function waitForExit(
  tree: LeasedTree,
  wrapper: WrapperProcess,
  output: Readable[],
): Promise<Exit> {
  const outputClosed = Promise.all(output.map(whenClosed));
  await Promise.race([wrapper.commandExited, tree.ended]);
  await drained(outputClosed);
  const status = wrapper.reports.exited ? wrapper.status : wrapper.ownStatus;
  return { exitCode: status.exitCode ?? null, signal: status.signal ?? null };
}
