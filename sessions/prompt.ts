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
  const seen: { isSent?: boolean; cut?: Cut } = {};
  const beforePrompt = (): Promise<string> => {
    seen.isSent = true;
    const takesNote = settings.tellAgents && !SLASH_COMMAND.test(input.text);
    return journal.beginTurn(leaseId, input.requestId, takesNote);
  };

  let isCompleted = false;
  try {
    const outcome = await agent.runTurn(beforePrompt, () =>
      supervise(agent, job, (cut) => (seen.cut ??= cut)),
    );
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
    if (seen.isSent)
      await journal.endTurn(leaseId, isCompleted ? undefined : causeOf(agent, seen.cut));
  }
}

/** Runs ACPX's turn, and ends it on a cancel, at a limit, or when the agent cannot answer. */
async function supervise(
  agent: Agent,
  job: Job,
  onCut: (cut: Cut) => void,
): Promise<AcpRuntimeTurnResult> {
  const { input, call, settings } = job;
  const { timeoutMs = 0 } = input;
  const turn = agent.connection.runtime.startTurn({ ...input, signal: call.signal, timeoutMs: 0 });
  const watching = new AbortController();

  function cancel(cut: Cut): void {
    if (watching.signal.aborted) return;
    watching.abort();
    onCut(cut);
    turn.cancel().catch(() => undefined);
    call.clock.start(CANCEL_GRACE_MS, () => agent.prompts.giveUp());
  }
  async function watch(): Promise<void> {
    await turn.promptStarted;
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

  job.onBegun(turn);
  call.signal.addEventListener("abort", () => cancel({ cause: "cancelled" }), watching);
  watch().catch(() => undefined);
  return turn.result.finally(() => watching.abort());
}

/** What cut off a turn that was not completed. Undefined if the agent answered with an error, or obeyed a cancel. */
function causeOf(agent: Agent, cut: Cut | undefined): Interruption["cause"] | undefined {
  const { own } = agent.trees;
  if (cut?.error && !own.isEnding) return cut.cause;
  if (agent.connection.isUp) return agent.prompts.isPending ? "cancelled" : undefined;
  return own.expectedCause;
}

function stalled({ stallTimeoutMs }: TurnSettings): Error {
  const message = `The agent was silent for ${stallTimeoutMs} ms, so its turn was cancelled. Send the message again, or raise stallTimeoutMs.`;
  return Object.assign(new Error(message), { code: "TIMEOUT", detailCode: "STALLED" });
}
