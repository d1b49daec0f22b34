import type {
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
  AcpxRuntime,
} from "acpx/runtime";
import { intentOf, type Intent } from "../../leases/store/ending.ts";
import type { Launches } from "../live/launches.ts";
import { closedError, Operation } from "../live/operation.ts";
import { explainError, explainMessage, hideIn } from "./errors.ts";
import { recordIdOf } from "./handles.ts";

type Turn = ReturnType<AcpxRuntime["startTurn"]>;
type Task = { operation: Operation; ended: Promise<unknown>; turn?: Turn };

const CANCELLED = new Error("The turn was cancelled.");

/**
 * The turns and controls that are under way. ACPX launches an adapter for any of them that finds
 * none, and its close does not wait for them, so one that is queued would revive a closed session.
 */
export class ActiveTurns {
  readonly #tasks = new Set<Task>();
  readonly #closing = new Map<string, Intent>();
  readonly #acpx: AcpxRuntime;
  readonly #launches: Launches;

  constructor(acpx: AcpxRuntime, launches: Launches) {
    this.#acpx = acpx;
    this.#launches = launches;
  }

  startTurn(input: AcpRuntimeTurnInput): Turn {
    const operation = this.#operationFor("turn", input.handle);
    const request = operation.signal.aborted ? { ...input, signal: AbortSignal.abort() } : input;
    const inner = operation.run(() => this.#acpx.startTurn(request));
    this.#launches.begin(operation);

    // It may be waiting for room. An agent that has been launched already is left to start.
    const stopWaiting = (): void => {
      if (operation.launches.length === 0)
        operation.abort(CANCELLED, intentOf("closed", CANCELLED.message));
    };
    input.signal?.addEventListener("abort", stopWaiting);
    const result = inner.result
      .then((outcome) => explainResult(operation, outcome))
      .finally(async () => {
        input.signal?.removeEventListener("abort", stopWaiting);
        await this.#launches.end(operation);
        if (operation.launch) void this.#launches.host.memory.sample(operation.launch.tree);
      });
    const promptStarted = inner.promptStarted.catch((error: unknown) => {
      throw operation.isHostFailure ? error : hideIn(error, operation.hide);
    });
    // Few callers wait for it.
    promptStarted.catch(() => undefined);
    const turn: Turn = {
      requestId: inner.requestId,
      events: inner.events,
      result,
      promptStarted,
      cancel(options) {
        stopWaiting();
        return inner.cancel(options);
      },
      closeStream: (options) => inner.closeStream(options),
    };
    this.#add({ operation, ended: result, turn });
    return turn;
  }

  /** The older form of a turn, whose last event is its result. */
  async *runTurn(input: AcpRuntimeTurnInput): AsyncIterable<AcpRuntimeEvent> {
    const turn = this.startTurn(input);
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

  async control<T>(handle: AcpRuntimeHandle, step: () => Promise<T>): Promise<T> {
    const operation = this.#operationFor("control", handle);
    this.#launches.begin(operation);
    const ended = operation
      .run(step)
      .catch(async (error: unknown) => {
        throw await explainError(operation, error);
      })
      .finally(() => this.#launches.end(operation));
    this.#add({ operation, ended });
    return ended;
  }

  /** Unlike ACPX's own cancel, it reaches a turn that has not yet sent its prompt. */
  async cancelTurn(handle: AcpRuntimeHandle): Promise<void> {
    const current = this.#of(recordIdOf(handle)).find(({ turn }) => turn);
    await current?.turn?.cancel();
  }

  ended(recordId: string): Promise<unknown> {
    return Promise.allSettled(this.#of(recordId).map(({ ended }) => ended));
  }

  /** Cancels a record's work, and any that comes during the close. None of it can launch again. */
  async whileClosing<T>(recordId: string, intent: Intent, close: () => Promise<T>): Promise<T> {
    for (const { operation, turn } of this.#of(recordId)) {
      operation.abort(closedError(), intent);
      turn?.cancel().catch(() => undefined);
    }
    this.#closing.set(recordId, intent);
    try {
      return await close();
    } finally {
      this.#closing.delete(recordId);
    }
  }

  #operationFor(kind: "turn" | "control", handle: AcpRuntimeHandle): Operation {
    const recordId = recordIdOf(handle);
    const operation = new Operation({ kind, recordId, sessionKey: handle.sessionKey.trim() });
    const closing = this.#closing.get(recordId);
    if (closing) operation.abort(closedError(), closing);
    return operation;
  }

  #add(task: Task): void {
    const remove = (): boolean => this.#tasks.delete(task);
    this.#tasks.add(task);
    task.ended.then(remove, remove);
  }

  #of(recordId: string): Task[] {
    return [...this.#tasks].filter(({ operation }) => operation.purpose.recordId === recordId);
  }
}

async function explainResult(
  operation: Operation,
  result: AcpRuntimeTurnResult,
): Promise<AcpRuntimeTurnResult> {
  if (result.status !== "failed") return result;
  if (operation.failure === CANCELLED) return { status: "cancelled", stopReason: "cancelled" };
  const message = await explainMessage(operation, result.error.message);
  return { ...result, error: { ...result.error, message } };
}
