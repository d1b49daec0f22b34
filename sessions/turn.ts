/** A turn as its caller holds it, from before it has an agent. */
import type {
  AcpRuntimeEvent,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
  Agent,
  ControlledRuntime,
  Turn,
} from "../acpx/index.ts";
import { intentOf } from "../leases/internal.ts";
import { errorMessage } from "../platform/errors.ts";
import { Call, CANCEL, timedOut } from "./call.ts";

const CANCELLED = { status: "cancelled", stopReason: "cancelled" } as const;
/** How long an agent has to obey the cancel of a turn that ran out of time. */
const CANCEL_GRACE_MS = 5000;
const IGNORED = intentOf("closed", "it ignored the cancel of a turn that ran out of time");

type Result = Promise<AcpRuntimeTurnResult>;
type Failure = Extract<AcpRuntimeTurnResult, { status: "failed" }>["error"];

export function startTurn(
  input: AcpRuntimeTurnInput,
  schedule: (call: Call, step: (agent: Agent) => Result) => Result,
): Turn {
  const { timeoutMs = 0, signal } = input;
  const call = new Call("turn", input);
  const begun = Promise.withResolvers<Turn | undefined>();
  const promptStarted = Promise.withResolvers<undefined>();

  async function prompt(agent: Agent, runtime: ControlledRuntime): Result {
    if (call.signal.aborted) return endEarly(call.signal.reason);
    const turn = runtime.startTurn({ ...input, timeoutMs: 0 });
    const { clock } = call;
    const limit = { hasPassed: false };
    const cancel = (): void => void turn.cancel().catch(() => undefined);
    const onTimeout = (): void => {
      limit.hasPassed = true;
      cancel();
      clock.start(CANCEL_GRACE_MS, () => agent.hasPrompt && void agent.trees.stop(IGNORED));
    };
    const onPrompt = (): void => {
      call.prompted.resolve(undefined);
      promptStarted.resolve(undefined);
      clock.start(timeoutMs, onTimeout);
    };
    begun.resolve(turn);
    turn.promptStarted.then(onPrompt, () => undefined);
    call.signal.addEventListener("abort", cancel);
    const outcome = await turn.result.finally(() =>
      call.signal.removeEventListener("abort", cancel),
    );
    if (limit.hasPassed && outcome.status !== "completed") throw timedOut(timeoutMs);
    if (outcome.status !== "failed") return outcome;
    throw Object.assign(new Error(outcome.error.message), outcome.error);
  }

  function endEarly(error: unknown): AcpRuntimeTurnResult {
    promptStarted.reject(error);
    const isCancelled = error === CANCEL || (!!signal?.aborted && error === signal.reason);
    return isCancelled ? CANCELLED : { status: "failed", error: failureOf(error) };
  }

  const result = schedule(call, (agent) => agent.runTurn((runtime) => prompt(agent, runtime)))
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
