/** Puts an agent's requests to OpenClaw's approvals, which decide who is asked and who may answer. */
import * as z from "zod";
import type { AskPermission, Launch } from "../controller/index.ts";
import { errorMessage } from "../platform/errors.ts";
import { createSecretHider, describeAction, subjectOf, type Question } from "./approval-text.ts";
import type { Chat } from "./chat.ts";
import type { GatewayConfig } from "./host.ts";
import { PLUGIN_ID } from "./names.ts";
import { loadPart } from "./openclaw.ts";

const ANSWER_LIMIT_MS = 120_000;
const CALL_LIMIT_MS = 30_000;
const DECISIONS = ["allow-once", "allow-always", "deny"] as const;
/** With no route to anyone, core answers at once and gives none. */
const ACCEPTED = z.object({ id: z.string(), deliveryRoute: z.string().optional() });
/** The decision is null if the request has expired. */
const DECIDED = z.object({ decision: z.enum(DECISIONS).nullish() });

type Decision = (typeof DECISIONS)[number];

type Services = {
  chat: Chat;
  isOn(): boolean;
  readConfig(): GatewayConfig;
  log(message: string): void;
};

export class Approvals {
  /** The session of each request that waits for its answer. */
  readonly #pending = new Map<string, string>();
  readonly #services: Services;

  constructor(services: Services) {
    this.#services = services;
  }

  isPendingFor(sessionKey: string): boolean {
    return [...this.#pending.values()].includes(sessionKey);
  }

  /** "Always" covers the same command, files or call, for as long as this one agent runs. */
  askerFor(launch: Launch): AskPermission {
    const always = new Set<string>();
    const hideKnown = createSecretHider(launch);
    const ask: AskPermission = async (action, signal) => {
      if (!this.#services.isOn()) return undefined;
      const subject = `${action.kind} ${subjectOf(action)}`;
      if (always.has(subject)) return true;
      const redact = await loadPart("redactSensitiveText");
      const hide = (text: string): string => redact(hideKnown(text), { mode: "tools" });
      const decision = await this.#decide(launch.key, describeAction(action, launch, hide), signal);
      if (decision === "allow-always") always.add(subject);
      return decision && decision !== "deny";
    };
    return (action, signal) =>
      this.#services.chat.asService(ask, action, signal).catch((error: unknown) => {
        if (!signal.aborted) this.#warn(launch.key, "could not be asked for", error);
        return undefined;
      });
  }

  /** Resolves to undefined if there is nobody to ask. */
  async #decide(
    sessionKey: string,
    question: Question,
    signal: AbortSignal,
  ): Promise<Decision | undefined> {
    const { chat } = this.#services;
    const call = await loadPart("callGatewayTool");
    const address = await chat.findAddress(sessionKey).catch(() => undefined);
    const request = {
      ...{ ...question, pluginId: PLUGIN_ID, sessionKey, allowedDecisions: DECISIONS },
      ...{ timeoutMs: ANSWER_LIMIT_MS, twoPhase: true },
      ...{ turnSourceChannel: address?.channel, turnSourceTo: address?.to },
      ...{ turnSourceAccountId: address?.accountId, turnSourceThreadId: address?.threadId },
    };
    signal.throwIfAborted();
    const { id, deliveryRoute } = ACCEPTED.parse(
      await call("plugin.approval.request", { timeoutMs: CALL_LIMIT_MS }, request, {
        expectFinal: false,
      }),
    );
    if (deliveryRoute === undefined) return undefined;
    this.#pending.set(id, sessionKey);
    try {
      // On this route core takes an answer from the chat, but posts no question there.
      if (deliveryRoute === "turn-source") await chat.post(sessionKey, asMessage(id, question));
      const limit = { timeoutMs: ANSWER_LIMIT_MS + CALL_LIMIT_MS };
      const answer = await call("plugin.approval.waitDecision", limit, { id }, { signal });
      return DECIDED.parse(answer).decision ?? "deny";
    } catch (error) {
      this.#withdraw(id).catch((failure: unknown) =>
        this.#warn(sessionKey, "could not be withdrawn", failure),
      );
      throw error;
    } finally {
      this.#pending.delete(id);
    }
  }

  async #withdraw(approvalId: string): Promise<void> {
    const resolve = await loadPart("resolveApprovalOverGateway");
    await resolve({
      ...{
        cfg: this.#services.readConfig(),
        approvalId,
        decision: "deny",
        resolveMethod: "plugin",
      },
      clientDisplayName: `${PLUGIN_ID} (the agent no longer waits)`,
    });
  }

  #warn(sessionKey: string, what: string, error: unknown): void {
    this.#services.log(
      `an approval for ${JSON.stringify(sessionKey)} ${what}: ${errorMessage(error)}`,
    );
  }
}

/** The description is a block of code, so that a chat shows its stars and backticks as they are. */
function asMessage(id: string, { title, description }: Question): string {
  const fence = "`".repeat(
    Math.max(2, ...(description.match(/`+/g) ?? []).map((run) => run.length)) + 1,
  );
  const answers = DECISIONS.map((decision) => `/approve ${id} ${decision}`);
  return [`${title}.`, fence, description, fence, "Answer within two minutes:", ...answers].join(
    "\n",
  );
}
