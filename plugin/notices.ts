/** Puts what a chat's user has to know into their replies and errors, where the library would tell a programmer. */
import {
  HOW_TO_DISCARD,
  HOW_TO_RESTART,
  NOBODY_TO_ASK,
  RESUME_REQUIRED,
} from "../controller/index.ts";
import type { AcpRuntimeEvent, AcpRuntimeHandle, Turn } from "../controller/index.ts";
import { COMMAND } from "./names.ts";
import type { Outbox } from "./outbox.ts";

const FORGOTTEN = "The agent no longer had the earlier conversation";
const NOT_MOVED = "This agent cannot take a conversation to another folder";
const AFRESH = "so this is a new one. What was said is in the Gateway's ACP archive.";

const HOW_TO_APPROVE =
  'With nonInteractivePermissions "ask", requests go to the Control UI while it is open, and to the approvers of a channel.';

export class Notices {
  /** By session key. Core starts afresh without a word, so the next reply has to say it. */
  readonly #lost = new Set<string>();
  /** Those whose folder has changed since their last prompt. */
  readonly #moved = new Set<string>();
  readonly #outbox: Outbox;

  constructor(outbox: Outbox) {
    this.#outbox = outbox;
  }

  /** For a conversation that its user has given up. */
  forget(sessionKey: string): void {
    if (!this.#lost.has(sessionKey)) this.#outbox.take(sessionKey);
  }

  noteMove(sessionKey: string): void {
    this.#moved.add(sessionKey);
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
      const untold = this.#outbox.take(sessionKey);
      const why = this.#moved.delete(sessionKey) ? NOT_MOVED : FORGOTTEN;
      const afresh = this.#lost.delete(sessionKey) ? `(${why}, ${AFRESH})\n\n` : "";
      return `${untold && `${untold}\n\n`}${afresh}`;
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

  #reword(error: { message: string; detailCode?: string }, sessionKey: string): string {
    if (error.detailCode === RESUME_REQUIRED) this.#lost.add(sessionKey);
    const restart = `restart the Gateway, or run "${COMMAND} stop ${sessionKey}" if the key is in the agent's own files`;
    return error.message
      .replace(NOBODY_TO_ASK, `$& ${HOW_TO_APPROVE}`)
      .replace(HOW_TO_DISCARD, () => `send "/acp close ${sessionKey}" and spawn another`)
      .replace(HOW_TO_RESTART, () => restart);
  }
}
