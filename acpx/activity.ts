/** What an agent's messages say of its work. A background job can wake it, and it then works with no turn. */
import * as z from "zod";
import type { Work } from "./activity-note.ts";
import type { Message } from "./messages.ts";

/** An agent at work is silent while its model thinks, and for longer while a tool runs. */
const THINKING_MS = 10_000;
const TOOL_MS = 10 * 60_000;
/** For how many idle periods something that may never end can put a release off. */
export const MOST_EXTRA_PERIODS = 4;

/** The host answers these at once, unless it has to ask somebody first. */
const MAY_NEED_APPROVAL = ["fs/write_text_file", "terminal/create"];
const PROMPT_ANSWER_MS = 500;

/** ACP's kinds. Any other word is the agent's own, and could hold an argument. */
const KIND = z
  .enum([
    "read",
    "edit",
    "delete",
    "move",
    "search",
    "execute",
    "think",
    "fetch",
    "switch_mode",
    "other",
  ])
  .optional()
  .catch(undefined);

/** Any other update is housekeeping, such as a title or a count of tokens. */
const WORK = z.object({
  update: z.object({
    sessionUpdate: z.string().regex(/^(agent_|tool_call|plan)/),
    toolCallId: z.string().optional(),
    status: z.string().nullish(),
    kind: KIND,
  }),
});

export class Activity {
  #heardAt = 0;
  #workedAt = -Infinity;
  readonly #requests = new Map<unknown, { method?: string; since: number }>();
  readonly #tools = new Map<string, { kind: string; since: number }>();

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

  get work(): Work {
    const approval = this.#requests
      .values()
      .find(
        ({ method = "", since }) =>
          method === "session/request_permission" ||
          (MAY_NEED_APPROVAL.includes(method) && Date.now() - since > PROMPT_ANSWER_MS),
      );
    return { tool: this.#tools.values().next().value, awaitsApprovalSince: approval?.since };
  }

  /** Takes a request or a notification. */
  hear({ id, method, params }: Message): void {
    this.#heardAt = performance.now();
    if (id !== undefined) this.#requests.set(id, { method, since: Date.now() });
    const update = method === "session/update" ? WORK.safeParse(params).data?.update : undefined;
    if (!update) return;

    this.#workedAt = this.#heardAt;
    const { sessionUpdate, toolCallId = "", status, kind } = update;
    const known = this.#tools.get(toolCallId);
    if (status === "completed" || status === "failed") this.#tools.delete(toolCallId);
    else if (known ?? sessionUpdate === "tool_call") {
      const since = known?.since ?? Date.now();
      this.#tools.set(toolCallId, { kind: kind ?? known?.kind ?? "other", since });
    }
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
