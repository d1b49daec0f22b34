import { EventEmitter } from "node:events";
import { Readable, type Writable } from "node:stream";
import { drained, whenClosed, type WrapperProcess } from "../../leases/internal.ts";
import { keepMessages, slowly, watchInput, type Message } from "./messages.ts";

type Listener = {
  /** Given each request and notification of the agent's. */
  onMessage(message: Message): void;
  /** Given each answer of the agent's, with the method that it is to. */
  onAnswer(method: string, error: unknown): void;
  /** Given the id of each request of the agent's, once that has its answer. */
  onAnswered(id: unknown): void;
  onFlood(): void;
};

/** What ACPX holds in place of a child process. It has no way to signal, and exits as the agent did. */
export class AgentProcess extends EventEmitter {
  readonly pid: number;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<void>;
  exitCode: number | null = null;
  signalCode: string | null = null;

  constructor(wrapper: WrapperProcess, ended: Promise<unknown>, listener: Listener) {
    super();
    this.pid = wrapper.pid;
    const awaited = new Map<unknown, string>();
    this.stdin = watchInput(wrapper.stdin, ({ id, method }) => {
      if (method === undefined) listener.onAnswered(id);
      else if (id !== undefined) awaited.set(id, method);
    });
    const accept = (message: Message): boolean => {
      const asked = awaited.get(message.id);
      if (message.method !== undefined) listener.onMessage(message);
      else if (asked !== undefined) listener.onAnswer(asked, message.error);
      return message.method !== undefined || awaited.delete(message.id);
    };
    const messages = keepMessages(wrapper.stdout, accept, () => listener.onFlood());
    this.stdout = Readable.from(messages, { objectMode: false });
    this.stderr = Readable.from(slowly(wrapper.stderr), { objectMode: false });
    const [outputClosed] = [this.stdout, this.stderr].map(whenClosed);

    this.exited = Promise.race([wrapper.commandExited, ended]).then(async () => {
      await drained(outputClosed);
      ({ exitCode: this.exitCode, signal: this.signalCode } = exitFieldsOf(wrapper));
      this.emit("exit", this.exitCode, this.signalCode);
    });
  }
}

/** In Node's form. Where the command's own status died with its wrapper, the wrapper's stands in. */
export function exitFieldsOf(wrapper: WrapperProcess): {
  exitCode: number | null;
  signal: string | null;
} {
  const { exitCode = null, signal = null } = wrapper.reports.exited
    ? wrapper.status
    : wrapper.ownStatus;
  return { exitCode, signal };
}
