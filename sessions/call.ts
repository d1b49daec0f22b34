import { Clock } from "../leases/internal.ts";
import type { SessionOwnerFields } from "../visibility/index.ts";

/** The reason with which a turn is aborted when it is cancelled. */
export const CANCEL = new Error("The turn was cancelled before its prompt was sent.");

type Terms = {
  timeoutMs?: number;
  signal?: AbortSignal;
  assertActive?: () => void;
  /** The owner that an ensure asks for. */
  owner?: SessionOwnerFields;
  /** The stored setting that a control changes. */
  replaces?: string;
};

/** One call to a session. Its signal is aborted by its caller, its time limit, a close or a shutdown. */
export class Call {
  readonly kind: "ensure" | "turn" | "control" | "close" | "discard";
  readonly terms: Terms;
  readonly signal: AbortSignal;
  /** Ends a launch for this call. A cancel signals nothing, so it lets the launch go on. */
  readonly launch = new AbortController();
  readonly clock = new Clock();
  readonly #prompted = Promise.withResolvers<undefined>();
  readonly #aborted = new AbortController();

  constructor(kind: Call["kind"], terms: Terms = {}) {
    this.kind = kind;
    this.terms = terms;
    this.signal = AbortSignal.any([this.#aborted.signal, terms.signal ?? []].flat());
  }

  /** Resolves once a turn has sent its prompt, or has ended without. */
  get prompted(): Promise<undefined> {
    return this.#prompted.promise;
  }

  notePrompted(): void {
    this.#prompted.resolve(undefined);
  }

  abort(reason: unknown): void {
    this.#aborted.abort(reason);
  }

  abortWithLaunch(reason: unknown): void {
    this.launch.abort(reason);
    this.abort(reason);
  }

  /** Throws if the call has been aborted, or its caller no longer stands by it. */
  assertActive(): void {
    try {
      this.terms.assertActive?.();
    } catch (error) {
      this.abort(error);
    }
    this.signal.throwIfAborted();
  }

  startClock(): void {
    const { timeoutMs = 0 } = this.terms;
    this.clock.start(timeoutMs, () => this.abort(timedOut(timeoutMs)));
  }
}

export function timedOut(limitMs: number): Error {
  return Object.assign(new Error(`Timed out after ${limitMs}ms`), { code: "TIMEOUT" });
}
