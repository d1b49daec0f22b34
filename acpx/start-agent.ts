/** The one place where an agent starts. */
import { StoreError } from "../conversations/index.ts";
import { Clock, intentOf, unlessAborted, type TreeRequest } from "../leases/internal.ts";
import type { Acpx } from "./acpx.ts";
import { Agent } from "./agent.ts";
import { Connection, type Startup } from "./connection.ts";
import type { Purpose } from "./purposes.ts";
import { classifyResumeFailure } from "./resume.ts";
import type { AgentTrees } from "./trees.ts";

export type Plan<T> = Purpose<T> & {
  key: string;
  /** Ends the launch. It means nothing once the agent is ready. */
  signal: AbortSignal;
  /** Stores the lease. It is called once the command is known, and the host's hook has allowed it. */
  takeLease(request: TreeRequest): Promise<AgentTrees>;
  /** The last chance to refuse, by throwing. The lease is stored, and nothing has been started. */
  checkLease?(trees: AgentTrees): Promise<void>;
};

/** Resolves to a ready agent, and to what its purpose gave. On failure, no process is left. */
export async function startAgent<T>(
  acpx: Acpx,
  plan: Plan<T>,
): Promise<{ agent: Agent; opened: T }> {
  const { startupTimeoutMs } = acpx.settings;
  const [clock, failed] = [new Clock(), new AbortController()];
  const { signal } = failed;
  let trees: AgentTrees | undefined;
  let hookFailure: { error: unknown } | undefined;

  /** An agent that has no session yet has nothing to save, so it skips the wait after the end of input. */
  async function fail(error: unknown, reason?: string): Promise<void> {
    failed.abort(error);
    await trees?.stop(intentOf("failed-to-start", reason), { eofGraceMs: 0 });
  }
  const startup: Startup = {
    signal,
    giveUp: (cause, remedy) => void fail(new Error(`${cause}. ${remedy}`), cause),
    startClock: () =>
      clock.start(startupTimeoutMs, () =>
        startup.giveUp(
          `it opened no ACP session in ${startupTimeoutMs} ms`,
          "Check that the command starts an ACP server, or raise startupTimeoutMs.",
        ),
      ),
    callHook: (hook) =>
      unlessAborted(Promise.resolve().then(hook), signal).catch((error: unknown) => {
        if (!signal.aborted) hookFailure = { error };
        throw error;
      }),
    async lease(request) {
      // The wait for room and the wait for the wrapper each have a limit, and an error, of their own.
      clock.stop();
      trees = await plan.takeLease(request);
      await plan.checkLease?.(trees);
      signal.throwIfAborted();
      return trees;
    },
  };

  plan.signal.throwIfAborted();
  const onAbort = (): void => void fail(plan.signal.reason);
  plan.signal.addEventListener("abort", onAbort);
  const connection = new Connection(acpx, plan, startup);
  try {
    const opened = await plan.open(connection, await connection.takeOver());
    connection.launched.trees.own.isConfirmed = true;
    return { agent: new Agent(acpx.host, connection), opened };
  } catch (thrown) {
    clock.stop();
    const error: unknown = signal.aborted ? signal.reason : classifyResumeFailure(thrown);
    await connection.close();
    await fail(error, error instanceof StoreError ? error.reason : undefined);
    throw hookFailure ? hookFailure.error : await connection.explain(error);
  } finally {
    clock.stop();
    plan.signal.removeEventListener("abort", onAbort);
  }
}
