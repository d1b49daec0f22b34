/** Stands between ACPX and an agent's prompts, so that a turn can end without the agent's answer. */
import { setImmediate, setTimeout } from "node:timers/promises";
import type { PromptResponse, SessionNotification } from "@agentclientprotocol/sdk";
import type { Client, Prompt } from "./seam.ts";

/** How much longer a turn stays open for an agent that goes on writing after its answer. */
const MOST_EXTRA_MS = 4000;
const POLL_MS = 50;

/** Resolves to a note for the agent, which may be empty. It is called just before the prompt is sent. */
type BeforePrompt = () => Promise<string>;

type Turn = {
  beforePrompt: BeforePrompt;
  givenUp: PromiseWithResolvers<PromptResponse>;
  isGivenUp?: true;
  /** From the prompt until the wait for late text is over. Only then is text part of the reply. */
  isOpen: boolean;
  /** Text that came while it was not open. ACPX gets it after the turn, for the record. */
  heldBack: SessionNotification[];
};

export class Prompts {
  #turn: Turn | undefined;
  #lastText = "";
  #wasAnswered = false;
  #updatedAt = 0;
  readonly #isPending: () => boolean;
  readonly #deliver: Client["handleSessionUpdate"];

  /** `onOutput` gets the text that is part of no reply. */
  constructor(client: Client, lateOutputMs: number, onOutput: (text: string) => void) {
    // ACPX stops storing the text of an agent that owes an answer, so it is never told of one.
    this.#isPending = client.hasUnresolvedPrompt.bind(client);
    client.hasUnresolvedPrompt = () => false;

    this.#deliver = client.handleSessionUpdate.bind(client);
    client.handleSessionUpdate = async (notification) => {
      const text = textOf(notification);
      this.#updatedAt = performance.now();
      if (text && this.#turn?.isOpen) this.#lastText = text;
      else if (text) onOutput(text);
      if (text && this.#turn?.isOpen === false) this.#turn.heldBack.push(notification);
      else await this.#deliver(notification);
    };

    const send = client.prompt.bind(client);
    client.prompt = async (sessionId, prompt, ...rest) => {
      const turn = this.#turn;
      if (!turn) throw new Error("ACPX may send a prompt only in a turn.");
      const noted = withNote(prompt, await turn.beforePrompt());
      turn.isOpen = true;
      const answer = send(sessionId, noted, ...rest).then((response) => {
        this.#wasAnswered = true;
        return response;
      });
      return Promise.race([answer, turn.givenUp.promise]);
    };

    const flush = client.waitForSessionUpdatesIdle.bind(client);
    client.waitForSessionUpdatesIdle = async (wait) => {
      const turn = this.#turn;
      // ACPX names a time only at the end of a turn. Its other calls just flush what has come.
      if (!wait || !turn) return flush();
      await this.#waitForLateText(
        lateOutputMs,
        () => turn.isGivenUp || !client.hasLiveConnection(),
      );
      await flush({ idleMs: 0, timeoutMs: MOST_EXTRA_MS }).finally(() => (turn.isOpen = false));
    };
  }

  get isInTurn(): boolean {
    return this.#turn !== undefined;
  }

  /** The agent has been sent a prompt, and has not yet answered it. */
  get isPending(): boolean {
    return this.#isPending();
  }

  /** The agent has answered the latest prompt, and not with an error. */
  get wasAnswered(): boolean {
    return this.#wasAnswered;
  }

  /** The last piece of the latest reply. */
  get lastText(): string {
    return this.#lastText;
  }

  /** `step` has ACPX run a turn. */
  async run<T>(beforePrompt: BeforePrompt, step: () => Promise<T>): Promise<T> {
    const turn: Turn = {
      beforePrompt,
      givenUp: Promise.withResolvers(),
      isOpen: false,
      heldBack: [],
    };
    this.#turn = turn;
    this.#lastText = "";
    this.#wasAnswered = false;
    try {
      return await step();
    } finally {
      this.#turn = undefined;
      for (const notification of turn.heldBack) void this.#deliver(notification);
    }
  }

  /** Ends the turn as cancelled, and sends the agent nothing. */
  giveUp(): void {
    if (!this.#turn) return;
    this.#turn.isGivenUp = true;
    this.#turn.givenUp.resolve({ stopReason: "cancelled" });
  }

  async #waitForLateText(silenceMs: number, isPointless: () => boolean): Promise<void> {
    const start = (this.#updatedAt = performance.now());
    // The text that came just before the answer may not have been handled yet.
    await setImmediate();
    while (!isPointless()) {
      const leftMs =
        Math.min(this.#updatedAt, start + MOST_EXTRA_MS) + silenceMs - performance.now();
      if (leftMs <= 0) return;
      await setTimeout(Math.min(leftMs, POLL_MS));
    }
  }
}

function textOf({ update }: SessionNotification): string | undefined {
  const isText = update.sessionUpdate === "agent_message_chunk" && update.content.type === "text";
  return isText && "text" in update.content ? update.content.text : undefined;
}

/** The note goes before the user's words. ACPX has stored those already, so its history does not have it. */
function withNote(prompt: Prompt, note: string): Prompt {
  if (!note) return prompt;
  if (typeof prompt === "string") return `${note}\n\n${prompt}`;
  const [first, ...others] = prompt;
  if (first?.type !== "text") return [{ type: "text", text: note }, ...prompt];
  return [{ ...first, text: `${note}\n\n${first.text}` }, ...others];
}
