/** A turn as its caller holds it, from before it has an agent. */
import { intentOf, startDeadline } from "../../leases/internal.ts";
import { errorMessage } from "../../platform/errors.ts";
import type {
  AcpRuntimeEvent,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
  ControlledRuntime,
  Turn,
} from "../acpx/types.ts";
import { Operation } from "./operation.ts";
import type { Step } from "./session.ts";

const CANCELLED = { status: "cancelled", stopReason: "cancelled" } as const;
/** How long an agent has to obey the cancel of a turn that ran out of time. */
const CANCEL_GRACE_MS = 5000;
const IGNORED = intentOf("closed", "it ignored the cancel of a turn that ran out of time");

type Failure = Extract<AcpRuntimeTurnResult, { status: "failed" }>["error"];
type Schedule = (
  operation: Operation,
  step: Step<AcpRuntimeTurnResult>,
) => Promise<AcpRuntimeTurnResult>;

export function startTurn(input: AcpRuntimeTurnInput, schedule: Schedule): Turn {
  const operation = new Operation("turn");
  const begun = Promise.withResolvers<Turn | undefined>();
  const promptStarted = Promise.withResolvers<undefined>();
  let inner: Turn | undefined;
  let isCancelled = false;
  let isPrompted = false;

  /** An agent that has been launched already is left to start. */
  const cancel = (operation.cancelTurn = async () => {
    isCancelled = true;
    if (!operation.agent && !operation.isCancelled) {
      operation.cancel(new Error("The turn was cancelled."));
    }
    await inner?.cancel();
  });
  const onAbort = (): void => void cancel().catch(() => undefined);
  if (input.signal?.aborted) onAbort();
  input.signal?.addEventListener("abort", onAbort);

  async function step(acpx: ControlledRuntime): Promise<AcpRuntimeTurnResult> {
    if (isCancelled) return CANCELLED;
    begun.resolve((inner = acpx.startTurn({ ...input, timeoutMs: 0 })));
    const limit = new TimeLimit(operation, input.timeoutMs ?? 0);
    const onPrompt = (): void => {
      isPrompted = true;
      operation.notePrompt();
      promptStarted.resolve(undefined);
      limit.start();
    };
    inner.promptStarted.then(onPrompt, () => undefined);
    const outcome = await inner.result.finally(() => limit.stop());
    if (limit.hasPassed && outcome.status !== "completed") throw limit.error;
    if (outcome.status !== "failed") return outcome;
    throw Object.assign(new Error(outcome.error.message), outcome.error);
  }

  const result = schedule(operation, step)
    .catch((error: unknown): AcpRuntimeTurnResult => {
      promptStarted.reject(error);
      const hadNotBegun = !isPrompted && !operation.launched;
      if (operation.isCancelled && hadNotBegun) return CANCELLED;
      return { status: "failed", error: failureOf(error) };
    })
    .finally(() => {
      input.signal?.removeEventListener("abort", onAbort);
      promptStarted.reject(new Error("The turn was cancelled before its prompt was sent."));
      begun.resolve(undefined);
      operation.agent?.noteMemory();
    });
  // Few callers wait for it.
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
    cancel,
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
  } else {
    const { stopReason, _meta } = result;
    yield {
      type: "done",
      ...(stopReason && { stopReason }),
      ...(_meta !== undefined && { _meta }),
    };
  }
}

/** When it passes, the turn is cancelled. The agent ends only if it ignores that. */
class TimeLimit {
  hasPassed = false;
  #isStopped = false;
  #cancel: (() => void) | undefined;
  readonly #operation: Operation;
  readonly #limitMs: number;

  constructor(operation: Operation, limitMs: number) {
    this.#operation = operation;
    this.#limitMs = limitMs;
  }

  get error(): Error {
    return Object.assign(new Error(`Timed out after ${this.#limitMs}ms`), { code: "TIMEOUT" });
  }

  start(): void {
    if (this.#limitMs <= 0 || this.#isStopped) return;
    const { agent, cancelTurn } = this.#operation;
    this.#cancel = startDeadline(this.#limitMs, () => {
      this.hasPassed = true;
      cancelTurn?.().catch(() => undefined);
      this.#cancel = startDeadline(CANCEL_GRACE_MS, () => {
        if (agent?.hasPrompt) void agent.stop(IGNORED);
      });
    });
  }

  stop(): void {
    this.#isStopped = true;
    this.#cancel?.();
  }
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
