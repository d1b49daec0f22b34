/** What each session's user has yet to be told. It is posted soon, or else it begins the next reply. */
import type { SessionState } from "../controller/index.ts";
import { Queue } from "../leases/internal.ts";
import { errorMessage } from "../platform/errors.ts";
import { asPlainText, type Chat } from "./chat.ts";

const MEANWHILE = "(Since its last reply, the agent wrote:)\n";
/** These keep an owner file under its size limit, even if JSON has to escape every character. */
const MOST_NOTE_CHARS = 1500;
const MOST_OUTPUT_CHARS = 6500;
const SAVE_DELAY_MS = 250;
/** Text comes in pieces. It is posted once they pause, or have gone on for too long. */
const PAUSE_MS = 1000;
const LONGEST_WAIT_MS = 10_000;

export class Outbox {
  /** What has not yet been written to each session's owner file, where it outlasts a restart. */
  readonly #unsaved = new Map<string, string>();
  readonly #waiting = new Map<string, { timer: NodeJS.Timeout; since: number }>();
  readonly #posts = new Queue();
  #saveTimer: NodeJS.Timeout | undefined;
  #isStopped = false;
  readonly #owners: SessionState["owners"];
  readonly #chat: Chat;
  readonly #log: (message: string) => void;

  constructor(owners: SessionState["owners"], chat: Chat, log: (message: string) => void) {
    this.#owners = owners;
    this.#chat = chat;
    this.#log = log;
  }

  /** Takes a piece of what an agent wrote between turns. */
  addOutput(sessionKey: string, text: string): void {
    const untold = this.#untold(sessionKey);
    this.#keep(sessionKey, `${untold}${untold.includes(MEANWHILE) ? "" : MEANWHILE}${text}`);
    this.postSoon(sessionKey);
  }

  /** Takes a sentence of ours. It waits for the next reply, unless it is posted. */
  addNote(sessionKey: string, note: string): void {
    this.#keep(sessionKey, `(${note})\n\n${this.#untold(sessionKey)}`);
  }

  postSoon(sessionKey: string): void {
    const { timer, since = performance.now() } = this.#waiting.get(sessionKey) ?? {};
    if (performance.now() - since > LONGEST_WAIT_MS) return;
    clearTimeout(timer);
    const post = (): void => {
      this.#waiting.delete(sessionKey);
      this.post(sessionKey).catch((error: unknown) => this.#logFailure(sessionKey, error));
    };
    this.#waiting.set(sessionKey, { timer: setTimeout(post, PAUSE_MS).unref(), since });
  }

  /** Resolves to false if there is something that could not be posted. */
  post(sessionKey: string): Promise<boolean> {
    return this.#posts.run(async () => {
      const text = this.#isStopped ? "" : this.take(sessionKey);
      try {
        if (text) await this.#chat.post(sessionKey, text);
        return true;
      } catch (error) {
        const since = this.#untold(sessionKey);
        this.#keep(
          sessionKey,
          text.includes(MEANWHILE) ? text + since.replace(MEANWHILE, "") : `${text}\n\n${since}`,
        );
        this.#logFailure(sessionKey, error);
        return false;
      }
    }, sessionKey);
  }

  /** Empties a session's part. Nothing in the text can act as a directive to the Gateway. */
  take(sessionKey: string): string {
    const untold = this.#untold(sessionKey);
    if (untold) this.#keep(sessionKey, "");
    return asPlainText(untold.trimEnd());
  }

  /** Posts nothing more. What is left is stored for the next start. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#save();
    await this.#posts.drained;
    await this.#save();
  }

  /** What cannot be written stays in memory. */
  async #save(): Promise<void> {
    clearTimeout(this.#saveTimer);
    this.#saveTimer = undefined;
    for (const [sessionKey, text] of [...this.#unsaved]) {
      await this.#owners.update({ sessionKey, untold: text || undefined }).then(
        () => this.#unsaved.get(sessionKey) === text && this.#unsaved.delete(sessionKey),
        () => undefined,
      );
    }
  }

  #untold(sessionKey: string): string {
    return this.#unsaved.get(sessionKey) ?? this.#owners.find(sessionKey)?.untold ?? "";
  }

  #logFailure(sessionKey: string, error: unknown): void {
    this.#log(`a notice for ${JSON.stringify(sessionKey)} was not posted: ${errorMessage(error)}`);
  }

  /** Keeps our newest notes, which come first, and the end of what the agent wrote. */
  #keep(sessionKey: string, text: string): void {
    const [notes = "", ...rest] = text.split(MEANWHILE);
    const output = rest.join("");
    const end =
      output.length > MOST_OUTPUT_CHARS
        ? `…${output.slice(-MOST_OUTPUT_CHARS).toWellFormed()}`
        : output;
    this.#unsaved.set(sessionKey, notes.slice(0, MOST_NOTE_CHARS) + (end && MEANWHILE + end));
    this.#saveTimer ??= setTimeout(() => void this.#save(), SAVE_DELAY_MS).unref();
  }
}
