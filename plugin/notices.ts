/** What a chat's user is told, where the library would tell a programmer. */
import {
  HOW_TO_DISCARD,
  RESUME_REQUIRED,
  type AcpRuntimeEvent,
  type AcpRuntimeHandle,
  type SessionState,
  type Turn,
} from "../controller/index.ts";

const AFRESH =
  "(The agent no longer had the earlier conversation, so this is a new one. " +
  "What was said is in the Gateway's ACP archive.)\n\n";
const MEANWHILE = "(Since its last reply, the agent wrote:)\n";
/** An owner file has room for this many, however they are escaped. */
const MOST_CHARS = 8000;
const SAVE_DELAY_MS = 250;

export class Notices {
  /** By session key. Core starts afresh without a word, so the next reply has to say it. */
  readonly #lost = new Set<string>();
  /** What has not yet been written to each session's owner file, where it outlasts a restart. */
  readonly #unsaved = new Map<string, string>();
  #timer: NodeJS.Timeout | undefined;
  readonly #owners: SessionState["owners"];

  constructor(owners: SessionState["owners"]) {
    this.#owners = owners;
  }

  /** Takes a piece of what an agent wrote between turns. */
  addOutput(sessionKey: string, text: string): void {
    const untold = this.#untold(sessionKey);
    this.#keep(sessionKey, `${untold}${untold.includes(MEANWHILE) ? "" : MEANWHILE}${text}`);
  }

  addNote(sessionKey: string, note: string): void {
    this.#keep(sessionKey, `(${note})\n\n${this.#untold(sessionKey)}`);
  }

  /** For a conversation that its user has given up. */
  forget(sessionKey: string): void {
    if (!this.#lost.has(sessionKey)) this.#take(sessionKey);
  }

  /** What cannot be written stays in memory. */
  async save(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const [sessionKey, text] of [...this.#unsaved]) {
      await this.#owners.update({ sessionKey, untold: text || undefined }).then(
        () => this.#unsaved.get(sessionKey) === text && this.#unsaved.delete(sessionKey),
        () => undefined,
      );
    }
  }

  /** Begins the reply with what its user has not yet been told. */
  addTo(turn: Turn, { sessionKey }: AcpRuntimeHandle): Turn {
    const result = turn.result.then((outcome) => {
      if (outcome.status !== "failed") return outcome;
      return {
        ...outcome,
        error: { ...outcome.error, message: this.#reword(outcome.error, sessionKey) },
      };
    });
    const takeAll = (): string => {
      const untold = this.#take(sessionKey).trimEnd();
      return `${untold && `${untold}\n\n`}${this.#lost.delete(sessionKey) ? AFRESH : ""}`;
    };
    async function* events(): AsyncGenerator<AcpRuntimeEvent, void> {
      const isPrompted = await turn.promptStarted.then(
        () => true,
        () => false,
      );
      const text = isPrompted && takeAll();
      if (text) yield { type: "text_delta", text };
      yield* turn.events;
    }
    return { ...turn, result, events: events() };
  }

  /** Core sets a session's options before a turn, so a control can be the first to learn of it. */
  async watch<T>(control: Promise<T>, { sessionKey }: AcpRuntimeHandle): Promise<T> {
    return control.catch((error: unknown) => {
      if (error instanceof Error) Reflect.set(error, "message", this.#reword(error, sessionKey));
      throw error;
    });
  }

  #untold(sessionKey: string): string {
    return this.#unsaved.get(sessionKey) ?? this.#owners.find(sessionKey)?.untold ?? "";
  }

  #take(sessionKey: string): string {
    const untold = this.#untold(sessionKey);
    if (untold) this.#keep(sessionKey, "");
    return untold;
  }

  /** Of a long text, the end matters most. */
  #keep(sessionKey: string, text: string): void {
    const isLong = text.length > MOST_CHARS;
    this.#unsaved.set(
      sessionKey,
      isLong ? `${MEANWHILE}…${text.slice(-0.9 * MOST_CHARS).toWellFormed()}` : text,
    );
    this.#timer ??= setTimeout(() => void this.save(), SAVE_DELAY_MS).unref();
  }

  #reword(error: { message: string; detailCode?: string }, sessionKey: string): string {
    if (error.detailCode === RESUME_REQUIRED) this.#lost.add(sessionKey);
    return error.message.replace(
      HOW_TO_DISCARD,
      () => `send "/acp close ${sessionKey}" and spawn another`,
    );
  }
}
