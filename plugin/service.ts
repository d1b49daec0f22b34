/** The plugin as OpenClaw starts and stops it. It is light, since every OpenClaw command may load it. */
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { errorMessage } from "../platform/errors.ts";
import type { GatewayConfig, PluginApi, ServiceContext } from "./host.ts";
import type { Sessions } from "./methods.ts";
import { CONFLICT } from "./names.ts";
import { loadPart } from "./openclaw.ts";
import type { Running } from "./running.ts";

const NOT_RUNNING = "acpx-lifecycle is starting or stopping. Try again in a moment.";
const START_WAIT_MS = 30_000;

export class LifecycleService {
  #running: Running | undefined;
  #failure: { error: Error; context: ServiceContext } | undefined;
  readonly #started = Promise.withResolvers<undefined>();
  readonly #api: PluginApi;

  constructor(api: PluginApi) {
    this.#api = api;
  }

  /** A failure is reported and not thrown, so that a corrected config can start the service after all. */
  async start(context: ServiceContext): Promise<void> {
    try {
      const { startRunning } = await import("./running.ts");
      this.#running = await startRunning(this.#api, context);
      if (this.#failure) context.serviceHealth?.clearFailure();
      this.#failure = undefined;
    } catch (cause) {
      const error = new Error(errorMessage(cause), { cause });
      this.#failure = { error, context };
      context.logger.error(`acpx-lifecycle did not start: ${error.message}`);
      context.serviceHealth?.reportFailure(error);
    }
    this.#started.resolve(undefined);
  }

  async stop(): Promise<void> {
    const running = this.#running;
    [this.#running, this.#failure] = [undefined, undefined];
    await running?.stop();
  }

  async applyConfig(config: GatewayConfig): Promise<void> {
    const context = this.#failure?.context;
    if (!context) await this.#running?.applyConfig(config);
    else if (!isDeepStrictEqual(config, context.config)) await this.start({ ...context, config });
  }

  /** Hands a message to its ACP session. A Gateway starts its channels before its services. */
  async dispatch(...args: unknown[]): Promise<unknown> {
    if (!this.#running) {
      await Promise.race([this.#started.promise, setTimeout(START_WAIT_MS, 0, { ref: false })]);
    }
    return (await loadPart("tryDispatchAcpReplyHook"))(...args);
  }

  /** Throws the reason if nothing is running. */
  current(): Sessions {
    if (!this.#running) throw this.#failure?.error ?? new Error(NOT_RUNNING);
    if (!this.#running.isBackend()) throw new Error(CONFLICT);
    return this.#running;
  }

  /** A plugin that starts later replaces a backend without a word. */
  checkBackend(): void {
    if (this.#running?.isBackend() === false) this.#running.logger.error(CONFLICT);
  }
}
