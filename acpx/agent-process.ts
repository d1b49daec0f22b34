import { EventEmitter } from "node:events";
import { Readable, type Writable } from "node:stream";
import { drained, whenClosed, type WrapperProcess } from "../leases/internal.ts";
import { keepMessages, slowly, watchInput, type Message } from "./messages.ts";

export type ExitFields = { exitCode: number | null; signal: string | null };

export type Listener = {
  /** The agent has sent a request or a notification. */
  onMessage(message: Message): void;
  /** The agent has answered a request for this method. */
  onAnswer(method: string, error: unknown): void;
  /** The host has answered the agent's request with this id. */
  onAnswered(id: unknown): void;
};

/** What ACPX holds in place of a child process. It has no way to signal, and exits as the agent did. */
export class AgentProcess extends EventEmitter {
  readonly pid: number;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<void>;
  #exit: ExitFields | undefined;

  constructor(
    wrapper: WrapperProcess,
    ended: Promise<unknown>,
    listener: () => Listener | undefined,
    onFlood: () => void,
  ) {
    super();
    this.pid = wrapper.pid;
    const awaited = new Map<unknown, string>();
    this.stdin = watchInput(wrapper.stdin, ({ id, method }) => {
      if (method === undefined) listener()?.onAnswered(id);
      else if (id !== undefined) awaited.set(id, method);
    });
    const accept = (message: Message): boolean => {
      const asked = awaited.get(message.id);
      if (message.method !== undefined) listener()?.onMessage(message);
      else if (asked !== undefined) listener()?.onAnswer(asked, message.error);
      return message.method !== undefined || awaited.delete(message.id);
    };
    const messages = keepMessages(wrapper.stdout, accept, onFlood);
    this.stdout = Readable.from(messages, { objectMode: false });
    this.stderr = Readable.from(slowly(wrapper.stderr), { objectMode: false });
    const [outputClosed] = [this.stdout, this.stderr].map(whenClosed);

    this.exited = Promise.race([wrapper.commandExited, ended]).then(async () => {
      await drained(outputClosed);
      this.#exit = exitFieldsOf(wrapper);
      this.emit("exit", this.exitCode, this.signalCode);
    });
  }

  get exitCode(): number | null {
    return this.#exit?.exitCode ?? null;
  }

  get signalCode(): string | null {
    return this.#exit?.signal ?? null;
  }
}

/** In Node's form. Where the command's own status died with its wrapper, the wrapper's stands in. */
export function exitFieldsOf(wrapper: WrapperProcess): ExitFields {
  const { exitCode = null, signal = null } = wrapper.reports.exited
    ? wrapper.status
    : wrapper.ownStatus;
  return { exitCode, signal };
}
