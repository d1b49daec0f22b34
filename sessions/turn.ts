/** A turn as its caller holds it, from before it has an agent. */
import { assertPromptFits } from "../acpx/index.ts";
import type {
  AcpRuntimeEvent,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
  Turn,
} from "../acpx/index.ts";
import type { ConversationName } from "../conversations/index.ts";
import { errorMessage } from "../platform/errors.ts";
import { Call, CANCEL } from "./call.ts";
import { runPrompt } from "./prompt.ts";
import type { Registry } from "./registry.ts";

const CANCELLED = { status: "cancelled", stopReason: "cancelled" } as const;

type Failure = Extract<AcpRuntimeTurnResult, { status: "failed" }>["error"];

export function startTurn(
  registry: Registry,
  name: ConversationName,
  input: AcpRuntimeTurnInput,
): Turn {
  const { signal } = input;
  const call = new Call("turn", input);
  const begun = Promise.withResolvers<Turn | undefined>();
  const promptStarted = Promise.withResolvers<undefined>();

  function onBegun(turn: Turn): void {
    begun.resolve(turn);
    turn.promptStarted.then(notePrompt, () => undefined);
  }

  function notePrompt(): void {
    call.notePrompted();
    promptStarted.resolve(undefined);
  }

  async function run(): Promise<AcpRuntimeTurnResult> {
    assertPromptFits(input);
    const session = registry.claim(name);
    const job = { input, call, settings: session.seat.services.settings, onBegun };
    return session.work(call, name, (agent) => runPrompt(agent, session.conversation.journal, job));
  }

  function endEarly(error: unknown): AcpRuntimeTurnResult {
    promptStarted.reject(error);
    const isCancelled = error === CANCEL || (!!signal?.aborted && error === signal.reason);
    return isCancelled ? CANCELLED : { status: "failed", error: failureOf(error) };
  }

  const result = run()
    .catch(endEarly)
    .finally(() => {
      promptStarted.reject(CANCEL);
      begun.resolve(undefined);
    });
  // Few callers wait for the prompt, so its rejection must not count as unhandled.
  promptStarted.promise.catch(() => undefined);

  return {
    requestId: input.requestId,
    events: {
      async *[Symbol.asyncIterator]() {
        yield* (await begun.promise)?.events ?? [];
      },
    },
    result,
    promptStarted: promptStarted.promise,
    cancel() {
      call.abort(CANCEL);
      return Promise.resolve();
    },
    closeStream(options) {
      begun.promise.then((turn) => turn?.closeStream(options)).catch(() => undefined);
      return Promise.resolve();
    },
  };
}

/** The older form of a turn, whose last event is its result. */
export async function* eventsOf(start: () => Turn): AsyncIterable<AcpRuntimeEvent> {
  const turn = start();
  yield* turn.events;
  const result = await turn.result;
  if (result.status === "failed") {
    yield { type: "error", ...result.error };
    return;
  }
  const { stopReason, _meta } = result;
  yield { type: "done", ...(stopReason && { stopReason }), ...(_meta !== undefined && { _meta }) };
}

function failureOf(error: unknown): Failure {
  const { code, detailCode, retryable } = Object(error) as Partial<Failure>;
  return {
    message: errorMessage(error),
    code: typeof code === "string" ? code : "RUNTIME",
    ...(detailCode !== undefined && { detailCode }),
    ...(retryable !== undefined && { retryable }),
  };
}
