/** Stands between ACPX and an agent's prompts, so that a turn can end without the agent's answer. */
import { setImmediate } from "node:timers/promises";
import type { PromptResponse, SessionNotification } from "@agentclientprotocol/sdk";
import type { Client, Prompt } from "./seam.ts";

/** How much longer a turn stays open for an agent that goes on writing after its answer. */
const MOST_EXTRA_MS = 4000;

type Turn = {
  /** Resolves to a note for the agent, which may be empty. It is called just before the prompt is sent. */
  beforePrompt(): Promise<string>;
  givenUp: PromiseWithResolvers<PromptResponse>;
  /** From the prompt until the wait for late text is over. Only then is text part of the reply. */
  isOpen: boolean;
  /** Text that came while it was not open. ACPX gets it after the turn, for the record. */
  heldBack: SessionNotification[];
};

export class Prompts {
  #turn: Turn | undefined;
  #lastText = "";
  readonly #client: Client;
  readonly #deliver: Client["handleSessionUpdate"];

  /** `onOutput` gets the text that is part of no reply. */
  constructor(client: Client, lateOutputMs: number, onOutput: (text: string) => void) {
    this.#client = client;
    this.#deliver = client.handleSessionUpdate.bind(client);
    client.handleSessionUpdate = async (notification) => {
      const text = textOf(notification);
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
      return Promise.race([send(sessionId, noted, ...rest), turn.givenUp.promise]);
    };

    const waitForSilence = client.waitForSessionUpdatesIdle.bind(client);
    client.waitForSessionUpdatesIdle = async () => {
      const turn = this.#turn;
      // The text that came just before the answer may not have been handled yet.
      await setImmediate();
      const silence = waitForSilence({
        idleMs: lateOutputMs,
        timeoutMs: lateOutputMs + MOST_EXTRA_MS,
      });
      await Promise.allSettled([Promise.race([silence, turn?.givenUp.promise])]);
      if (turn) turn.isOpen = false;
    };
  }

  get isInTurn(): boolean {
    return this.#turn !== undefined;
  }

  /** The agent has been sent a prompt, and has not yet answered it. */
  get isPending(): boolean {
    return this.#client.hasUnresolvedPrompt();
  }

  /** The last piece of the latest reply. */
  get lastText(): string {
    return this.#lastText;
  }

  /** `step` has ACPX run a turn. */
  async run<T>(beforePrompt: Turn["beforePrompt"], step: () => Promise<T>): Promise<T> {
    const turn: Turn = {
      beforePrompt,
      givenUp: Promise.withResolvers(),
      isOpen: false,
      heldBack: [],
    };
    this.#turn = turn;
    this.#lastText = "";
    try {
      return await step();
    } finally {
      this.#turn = undefined;
      for (const notification of turn.heldBack) void this.#deliver(notification);
    }
  }

  /** Ends the turn as cancelled, and sends the agent nothing. */
  giveUp(): void {
    this.#turn?.givenUp.resolve({ stopReason: "cancelled" });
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
