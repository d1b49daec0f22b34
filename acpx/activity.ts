/** What an agent's messages say of its work. A background job can wake it, and it then works with no turn. */
import { z } from "zod";
import type { Message } from "./messages.ts";

/** An agent at work is silent while its model thinks, and for longer while a tool runs. */
const THINKING_MS = 10_000;
const TOOL_MS = 10 * 60_000;
/** For how many idle periods something that may never end can put a release off. */
export const MOST_EXTRA_PERIODS = 4;

/** Any other update is housekeeping, such as a title or a count of tokens. */
const WORK = z.object({
  update: z.object({
    sessionUpdate: z.string().regex(/^(agent_|tool_call|plan)/),
    toolCallId: z.string().optional(),
    status: z.string().nullish(),
  }),
});

export class Activity {
  #heardAt = 0;
  #workedAt = -Infinity;
  readonly #requests = new Set<unknown>();
  readonly #tools = new Set<string>();

  /** When the agent last sent anything, on a clock that never jumps. */
  get heardAt(): number {
    return this.#heardAt;
  }

  /** It waits for the host's answer, which may be a person's. */
  get hasRequest(): boolean {
    return this.#requests.size > 0;
  }

  get hasTool(): boolean {
    return this.#tools.size > 0;
  }

  /** Takes a request or a notification. */
  hear({ id, method, params }: Message): void {
    this.#heardAt = performance.now();
    if (id !== undefined) this.#requests.add(id);
    const update = method === "session/update" ? WORK.safeParse(params).data?.update : undefined;
    if (!update) return;

    this.#workedAt = this.#heardAt;
    const { sessionUpdate: kind, toolCallId = "", status } = update;
    if (status === "completed" || status === "failed") this.#tools.delete(toolCallId);
    else if (kind === "tool_call") this.#tools.add(toolCallId);
  }

  /** Takes the host's answer to a request. */
  noteAnswer(id: unknown): void {
    if (this.#requests.delete(id)) this.#workedAt = performance.now();
  }

  /** A turn takes over whatever work the agent had begun, and its answer ends that. */
  forgetWork(): void {
    this.#workedAt = -Infinity;
    this.#tools.clear();
  }

  /** For how much longer the agent counts as working, if it sends nothing more. */
  workingForMs(idleTimeoutMs = Infinity): number {
    if (this.hasRequest) return Infinity;
    const silenceMs = this.hasTool
      ? Math.min(TOOL_MS, MOST_EXTRA_PERIODS * idleTimeoutMs)
      : Math.min(THINKING_MS, idleTimeoutMs);
    return Math.max(0, this.#workedAt + silenceMs - performance.now());
  }
}
