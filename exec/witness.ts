import { spawn, type ChildProcess } from "node:child_process";
import { settlesWithin } from "../leases/internal.ts";

/** The shell names each signal that it gets, and answers each line of input with a dot. A signal cuts a read short. */
const SCRIPT = `for name; do trap "echo SIG$name; cut=1" $name; done
while cut=; read -r _ && echo . || [ "$cut" ]; do :; done`;
/** Only a shell that has been stopped takes this long. */
const ANSWER_LIMIT_MS = 2000;

/**
 * A shell that waits in this process's group. Node cannot tell a signal that was sent to it alone
 * from one that the whole group got, as from the keyboard. The shell gets only the second kind.
 */
export class Witness {
  readonly #shell: ChildProcess;
  readonly #heard: string[] = [];
  readonly #waiting: (() => void)[] = [];

  constructor(signals: NodeJS.Signals[]) {
    const names = signals.map((signal) => signal.replace("SIG", ""));
    this.#shell = spawn("/bin/sh", ["-c", SCRIPT, "acpx-witness", ...names], {
      cwd: "/",
      env: {},
      stdio: ["pipe", "pipe", "ignore"],
    }).on("error", () => undefined);
    this.#shell.stdin?.on("error", () => this.#waiting.shift()?.());
    this.#shell.stdout?.on("data", (chunk: Buffer) => {
      for (const word of chunk.toString().match(/\S+/g) ?? []) {
        if (word === ".") this.#waiting.shift()?.();
        else this.#heard.push(word);
      }
    });
  }

  /** Ask once for each signal that this process has had. */
  async hasHeard(signal: NodeJS.Signals): Promise<boolean> {
    if (!this.#shell.stdin?.writable) return false;
    const answered = new Promise<void>((resolve) => this.#waiting.push(resolve));
    this.#shell.stdin.write("\n");
    await settlesWithin(answered, ANSWER_LIMIT_MS);
    const index = this.#heard.indexOf(signal);
    if (index >= 0) this.#heard.splice(index, 1);
    return index >= 0;
  }

  /** Resolves once the shell has gone, so that it is never left as a zombie. */
  async dismiss(): Promise<void> {
    if (!this.#shell.stdin?.writable) return;
    const closed = new Promise((resolve) => this.#shell.once("close", resolve));
    this.#shell.stdin.end();
    await settlesWithin(closed, ANSWER_LIMIT_MS);
  }
}
