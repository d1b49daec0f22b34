import type {
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnInput,
  AcpxRuntime,
} from "acpx/runtime";
import type { Errand, Launches } from "../launch/launches.ts";
import { recordIdOf } from "./handles.ts";

type Turn = ReturnType<AcpxRuntime["startTurn"]>;
type Task = { errand: Errand; ended: Promise<unknown>; turn?: Turn };

/**
 * The turns and controls that are under way. ACPX launches an adapter for any of them that finds
 * none, and its close does not wait for them, so one that is queued would revive a closed session.
 */
export class Work {
  readonly #tasks = new Set<Task>();
  readonly #closing = new Set<string>();
  readonly #acpx: AcpxRuntime;
  readonly #launches: Launches;

  constructor(acpx: AcpxRuntime, launches: Launches) {
    this.#acpx = acpx;
    this.#launches = launches;
  }

  startTurn(input: AcpRuntimeTurnInput): Turn {
    const errand = this.#errandFor(input.handle);
    const request = errand.isAbandoned ? { ...input, signal: AbortSignal.abort() } : input;
    const turn = this.#launches.track(errand, () => this.#acpx.startTurn(request));
    this.#add({ errand, ended: turn.result, turn });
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

  control<T>(handle: AcpRuntimeHandle, step: () => Promise<T>): Promise<T> {
    const errand = this.#errandFor(handle);
    const ended = this.#launches.track(errand, step);
    this.#add({ errand, ended });
    return ended;
  }

  /** Unlike ACPX's own cancel, it reaches a turn that has not yet sent its prompt. */
  async cancelTurn(handle: AcpRuntimeHandle): Promise<void> {
    const current = this.#of(recordIdOf(handle)).find(({ turn }) => turn);
    await current?.turn?.cancel();
  }

  isIdle(recordId: string): boolean {
    return this.#of(recordId).length === 0;
  }

  ended(recordId: string): Promise<unknown> {
    return Promise.allSettled(this.#of(recordId).map(({ ended }) => ended));
  }

  /** Cancels a record's work, and any that comes during the close. None of it can launch again. */
  async whileClosing<T>(recordId: string, close: () => Promise<T>): Promise<T> {
    for (const { errand, turn } of this.#of(recordId)) {
      errand.isAbandoned = true;
      turn?.cancel().catch(() => undefined);
    }
    this.#closing.add(recordId);
    try {
      return await close();
    } finally {
      this.#closing.delete(recordId);
    }
  }

  #errandFor(handle: AcpRuntimeHandle): Errand {
    const recordId = recordIdOf(handle);
    return { recordId, launches: [], isAbandoned: this.#closing.has(recordId) };
  }

  #add(task: Task): void {
    const remove = (): boolean => this.#tasks.delete(task);
    this.#tasks.add(task);
    task.ended.then(remove, remove);
  }

  #of(recordId: string): Task[] {
    return [...this.#tasks].filter(({ errand }) => errand.recordId === recordId);
  }
}
