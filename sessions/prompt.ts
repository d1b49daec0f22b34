/** One turn on a ready agent. It ends with the agent's answer or with a cause, whatever the agent does. */
import { adviseOnTurn, assertNotRefused } from "../acpx/index.ts";
import type { AcpRuntimeTurnInput, AcpRuntimeTurnResult, Agent, Turn } from "../acpx/index.ts";
import type { Journal } from "../conversations/index.ts";
import type { Interruption } from "../leases/internal.ts";
import { timedOut, type Call } from "./call.ts";
import { findTrouble } from "./watch.ts";

/** How long an agent has to obey a cancel. */
const CANCEL_GRACE_MS = 3500;
const SLASH_COMMAND = /^\s*\/[\w:.-]+(\s|$)/;

export type TurnSettings = { stallTimeoutMs?: number; tellAgents: boolean };

type Job = {
  input: AcpRuntimeTurnInput;
  call: Call;
  settings: TurnSettings;
  /** Called with ACPX's own turn, as soon as there is one. */
  onBegun(turn: Turn): void;
};

/** Why we ended a turn, and the error that its caller gets. A cancel has none. */
type Cut = { cause: Interruption["cause"]; error?: Error };

export async function runPrompt(
  agent: Agent,
  journal: Journal,
  job: Job,
): Promise<AcpRuntimeTurnResult> {
  const { input, call, settings } = job;
  const { leaseId } = agent.trees.own.lease;
  const takesNote = settings.tellAgents && !SLASH_COMMAND.test(input.text);
  const sending = Promise.withResolvers<undefined>();
  const seen: { hasBegun?: boolean; isSent?: boolean; cut?: Cut } = {};
  async function beforePrompt(): Promise<string> {
    seen.hasBegun = true;
    const note = await journal.beginTurn(leaseId, input.requestId);
    sending.resolve(undefined);
    return takesNote ? note : "";
  }
  function step(): Promise<AcpRuntimeTurnResult> {
    const turn = supervise(agent, job, sending.promise, (cut) => (seen.cut ??= cut));
    turn.promptStarted.then(() => (seen.isSent = true)).catch(() => undefined);
    job.onBegun(turn);
    return turn.result;
  }

  let isCompleted = false;
  try {
    const outcome = await agent.runTurn(beforePrompt, step);
    isCompleted = outcome.status === "completed";
    if (isCompleted) assertNotRefused(agent.prompts.lastText);
    else if (seen.cut?.error) throw seen.cut.error;
    if (outcome.status === "failed")
      throw Object.assign(new Error(outcome.error.message), outcome.error);
    return outcome;
  } catch (error) {
    throw await agent.explain(error, adviseOnTurn(error, input));
  } finally {
    call.clock.stop();
    const cause = isCompleted ? undefined : causeOf(agent, seen.cut);
    if (seen.hasBegun) await journal.endTurn(leaseId, cause, takesNote && !!seen.isSent);
  }
}

/** Starts ACPX's turn, and ends it on a cancel, at a limit, or when the agent cannot answer. */
function supervise(
  agent: Agent,
  { input, call, settings }: Job,
  sending: Promise<unknown>,
  onCut: (cut: Cut) => void,
): Turn {
  const { timeoutMs = 0 } = input;
  const cancelled = new AbortController();
  const watching = new AbortController();
  const { signal } = cancelled;
  const turn = agent.connection.runtime.startTurn({ ...input, signal, timeoutMs: 0 });

  function cancel(cut: Cut): void {
    if (watching.signal.aborted) return;
    watching.abort();
    onCut(cut);
    cancelled.abort();
    call.clock.start(CANCEL_GRACE_MS, () => agent.prompts.giveUp());
  }
  async function watch(): Promise<void> {
    // A frozen agent may never read its prompt, so the limit runs from before that is written.
    await sending;
    watching.signal.throwIfAborted();
    call.clock.start(timeoutMs, () => cancel({ cause: "timeout", error: timedOut(timeoutMs) }));
    const trouble = await findTrouble(agent, settings, watching.signal);
    watching.signal.throwIfAborted();
    if (trouble === "stalled") cancel({ cause: "stalled", error: stalled(settings) });
    else {
      // With no cancel, an agent that was only slow goes on, and its reply becomes output.
      onCut({ cause: "exited", error: new Error("The agent's engine died during the turn.") });
      agent.prompts.giveUp();
    }
  }

  call.signal.addEventListener("abort", () => cancel({ cause: "cancelled" }), watching);
  watch().catch(() => undefined);
  turn.result.finally(() => watching.abort()).catch(() => undefined);
  return turn;
}

/** What cut off a turn that was not completed. Undefined if the agent answered with an error, or obeyed a cancel. */
function causeOf(agent: Agent, cut: Cut | undefined): Interruption["cause"] | undefined {
  const { own } = agent.trees;
  if (cut?.error && !own.isEnding) return cut.cause;
  if (agent.connection.isUp) return agent.prompts.isPending ? "cancelled" : undefined;
  const hasObeyedClose = own.expectedCause === "closed" && agent.prompts.wasAnswered;
  return hasObeyedClose ? undefined : own.expectedCause;
}

function stalled({ stallTimeoutMs }: TurnSettings): Error {
  const message = `The agent was silent for ${stallTimeoutMs} ms, so its turn was cancelled. Send the message again, or raise stallTimeoutMs.`;
  return Object.assign(new Error(message), { code: "TIMEOUT", detailCode: "STALLED" });
}
