import { describeFailure, Queue } from "../../leases/internal.ts";
import type { Settings } from "../options.ts";
import { prune } from "../records/prune.ts";
import type { SessionState } from "../state.ts";
import type { Registry } from "./registry.ts";

const SHORTEST_INTERVAL_MS = 1000;
/** A round reads every record. */
const LONGEST_INTERVAL_MS = 60 * 60_000;

/** Enforces `closedSessionRetentionMs`. Without it there is no timer. */
export class SessionRetention {
  #timer: NodeJS.Timeout | undefined;
  readonly #rounds = new Queue();
  readonly #state: SessionState;
  readonly #settings: Settings;
  readonly #registry: Registry;

  constructor(state: SessionState, settings: Settings, registry: Registry) {
    this.#state = state;
    this.#settings = settings;
    this.#registry = registry;
    this.applySettings();
  }

  applySettings(): void {
    clearInterval(this.#timer);
    const { closedSessionRetentionMs: retentionMs } = this.#settings;
    if (retentionMs === undefined || this.#registry.isShutDown) return;
    const intervalMs = Math.max(SHORTEST_INTERVAL_MS, Math.min(retentionMs, LONGEST_INTERVAL_MS));
    this.#timer = setInterval(() => this.#rounds.isEmpty && void this.run(), intervalMs).unref();
  }

  /** Never rejects. */
  async run(): Promise<void> {
    const { closedSessionRetentionMs: retentionMs } = this.#settings;
    if (this.#registry.isShutDown) clearInterval(this.#timer);
    if (retentionMs === undefined || this.#registry.isShutDown) return;
    const isInUse = (key: string): boolean =>
      this.#registry.isShutDown ||
      this.#registry.all.some(({ conversation }) => conversation.key === key);
    await this.#rounds
      .run(() => prune(this.#state, { closedBefore: Date.now() - retentionMs, isInUse }))
      .catch((error: unknown) => {
        this.#state.emit({ type: "problem", reason: `pruning failed: ${describeFailure(error)}` });
      });
  }
}
