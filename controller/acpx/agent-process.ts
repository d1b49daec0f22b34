import { EventEmitter } from "node:events";
import { Readable, type Writable } from "node:stream";
import { drained, whenClosed, type WrapperProcess } from "../../leases/internal.ts";
import { keepMessages, noteRequests, slowly } from "./messages.ts";

/** What ACPX holds in place of a child process. It has no way to signal, and exits as the agent did. */
export class AgentProcess extends EventEmitter {
  readonly pid: number;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<void>;
  exitCode: number | null = null;
  signalCode: string | null = null;

  constructor(wrapper: WrapperProcess, ended: Promise<unknown>, onFlood: () => void) {
    super();
    this.pid = wrapper.pid;
    const awaited = new Set<unknown>();
    this.stdin = noteRequests(wrapper.stdin, awaited);
    this.stdout = Readable.from(keepMessages(wrapper.stdout, awaited, onFlood), {
      objectMode: false,
    });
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
