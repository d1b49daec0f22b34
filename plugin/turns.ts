/** What a chat's user is told, where the library would tell a programmer. */
import {
  HOW_TO_DISCARD,
  RESUME_REQUIRED,
  type AcpRuntimeEvent,
  type AcpRuntimeHandle,
  type Turn,
} from "../controller/index.ts";

const AFRESH =
  "(The agent no longer had the earlier conversation, so this is a new one. " +
  "What was said is in the Gateway's ACP archive.)\n\n";

export class Notices {
  /** By session key. Core starts afresh without a word, so the next reply has to say it. */
  readonly #lost = new Set<string>();

  /** Begins the reply with what its user has not yet been told. */
  addTo(turn: Turn, { sessionKey }: AcpRuntimeHandle): Turn {
    const result = turn.result.then((outcome) => {
      if (outcome.status !== "failed") return outcome;
      return {
        ...outcome,
        error: { ...outcome.error, message: this.#reword(outcome.error, sessionKey) },
      };
    });
    const lost = this.#lost;
    async function* events(): AsyncGenerator<AcpRuntimeEvent, void> {
      const isPrompted = await turn.promptStarted.then(
        () => true,
        () => false,
      );
      if (isPrompted && lost.delete(sessionKey)) yield { type: "text_delta", text: AFRESH };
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
    return error.message.replace(
      HOW_TO_DISCARD,
      () => `send "/acp close ${sessionKey}" and spawn another`,
    );
  }
}
