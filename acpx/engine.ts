/** Many adapters drive an engine in another process. Once that has died, they hang or answer with errors. */
import * as z from "zod";
import { settlesWithin } from "../leases/internal.ts";
import { pidExists } from "../platform/kill.ts";
import type { LiveProcess } from "../platform/types.ts";
import type { Client } from "./seam.ts";

const QUESTION_LIMIT_MS = 2000;
/** How adapters say that their engine has died. */
const GONE =
  /process (has )?(exited|died|terminated)|connection is disposed|session (not found|has ended)|^resource not found$/i;
/** An adapter that has lost its engine can only report an internal error, with no fields of its own. */
const UNEXPLAINED = z.object({
  code: z.literal(-32603),
  data: z
    .union([z.strictObject({ details: z.unknown(), message: z.unknown() }).partial(), z.string()])
    .nullish(),
});

/** `doubtful` means that a process has gone which may have been the engine. */
export type EngineState = "alive" | "doubtful" | "dead";

/** It takes two signs to call an engine dead, since helpers come and go and an adapter may start it again. */
export class Engine {
  /** How often the adapter has said that its engine has gone, since it last answered a prompt otherwise. */
  #goneReports = 0;
  /** How many of those reports came while no process was missing. */
  #unconfirmedReports = 0;
  /** Prompts in a row that failed with no cause, while a process was missing. */
  #unexplainedFailures = 0;
  #watched: LiveProcess[] = [];
  /** How many processes were missing when the adapter was last asked. */
  #lostWhenAsked = 0;
  readonly #client: Client;
  readonly #ready: Promise<unknown>;

  /** `processes` are those that the agent started with. */
  constructor(client: Client, processes: Promise<LiveProcess[]>) {
    this.#client = client;
    this.#ready = processes.then((found) => (this.#watched = found));
    client.agent?.on("answer", (method, error) => this.#noteAnswer(method, error));
  }

  /** Whether a process had gone when the engine was last examined, and may have been the engine. */
  get isInDoubt(): boolean {
    return this.#lostWhenAsked > 0;
  }

  async examine(): Promise<EngineState> {
    await this.#ready;
    const lostCount = this.#lost.length;
    if (lostCount === 0) this.#unconfirmedReports = this.#goneReports;
    if (lostCount > this.#lostWhenAsked) {
      this.#lostWhenAsked = lostCount;
      const hasAnswered = await this.#askAdapter();
      if (!this.#isLossConfirmed && (hasAnswered || this.#hasSiblings)) this.dismissLosses();
    }
    if (this.#goneReports >= 2 || this.#unexplainedFailures >= 2) return "dead";
    if (this.#lost.length === 0) return "alive";
    return this.#isLossConfirmed ? "dead" : "doubtful";
  }

  /** Called once the agent has shown that it does not need the processes that have gone. */
  dismissLosses(): void {
    this.#watched = this.#watched.filter(({ pid }) => pidExists(pid));
    this.#lostWhenAsked = 0;
  }

  get #isLossConfirmed(): boolean {
    return this.#goneReports > this.#unconfirmedReports;
  }

  get #lost(): LiveProcess[] {
    return this.#watched.filter(({ pid }) => !pidExists(pid));
  }

  /** An engine is its adapter's only lasting child. A process that leaves a sibling behind was a helper. */
  get #hasSiblings(): boolean {
    const lost = this.#lost;
    const parentPids = this.#watched
      .filter((each) => !lost.includes(each))
      .map((each) => each.parentPid);
    const topmost = lost.filter(({ parentPid }) => !lost.some(({ pid }) => pid === parentPid));
    return topmost.every(({ parentPid }) => parentPids.includes(parentPid));
  }

  /** Asks two things that change nothing, so that the adapter can report a loss. True if it listed its sessions. */
  async #askAdapter(): Promise<boolean> {
    const { loadedSessionId: sessionId, initializeResult, options } = this.#client;
    const ask = (method: string, params: object): Promise<unknown> =>
      new Promise((resolve) => resolve(this.#client.getConnection().agent.request(method, params)));
    const answers = Promise.allSettled([
      initializeResult?.agentCapabilities?.sessionCapabilities?.list &&
        ask("session/list", { cwd: options.cwd }),
      ask("session/set_config_option", { sessionId, configId: "no-such-option", value: "" }),
    ]);
    if (!(await settlesWithin(answers, QUESTION_LIMIT_MS))) return false;
    const [list] = await answers;
    return list.status === "fulfilled" && !!list.value;
  }

  /** `error` is absent from a good answer. A control can succeed without the engine, and a prompt cannot. */
  #noteAnswer(method: string, error: unknown): void {
    if (GONE.test(String(Reflect.get(Object(error) as object, "message")))) this.#goneReports++;
    else if (method === "session/prompt") {
      if (error === undefined) this.dismissLosses();
      const isUnexplained = this.#lost.length > 0 && UNEXPLAINED.safeParse(error).success;
      this.#unexplainedFailures = isUnexplained ? this.#unexplainedFailures + 1 : 0;
      this.#goneReports = this.#unconfirmedReports = 0;
    }
  }
}
