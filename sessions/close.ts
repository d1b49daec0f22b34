/** What a close does, once the calls before it have been told to end. */
import { SETTLE_LIMIT_MS, toDiscard, type Agent, type AgentTrees } from "../acpx/index.ts";
import type { ConversationName } from "../conversations/index.ts";
import {
  combineReports,
  describeFailure,
  intentOf,
  settlesWithin,
  unlessAborted,
} from "../leases/internal.ts";
import type { CleanupReport, Queue, TreeReport } from "../leases/internal.ts";
import { timedOut, type Call } from "./call.ts";
import { inUseError, stopEarlierTrees } from "./predecessors.ts";
import type { Seat } from "./seat.ts";

/** How long a close waits for a turn to obey its cancel, and for the agent to confirm a discard. */
const CANCEL_LIMIT_MS = 500;
const DISCARD_LIMIT_MS = 5000;

/** `reset` forgets the conversation. `discard` also tells the agent so, if it can be told. */
export type Close = {
  name: ConversationName;
  kind: "release" | "reset" | "discard";
  reason?: string | null;
};

/**
 * Notes the close on the trees that are running now, and returns the rest of it, for when its turn
 * comes. The trees end whatever else fails. What did fail is the report's `problem`.
 */
export function beginClose(
  seat: Seat,
  work: Queue,
  close: Close,
): (call: Call) => Promise<CleanupReport> {
  const intent = intentOf("closed", close.reason);
  // Trees that survived an earlier clean-up are left to `stopEarlierTrees`.
  const running = new Set<AgentTrees>();
  function findRunning(): AgentTrees[] {
    if (seat.trees?.hasEnded === false) running.add(seat.trees);
    return [...running];
  }
  const stopRunning = (): Promise<TreeReport[][]> =>
    Promise.all(findRunning().map((trees) => trees.stop(intent)));
  for (const { own } of findRunning()) own.intend(intent);

  const problems: string[] = [];
  const report = (what: string) => (error: unknown) => {
    problems.push(warn(seat, `${what}: ${describeFailure(error)}`));
    return [];
  };
  return async (call) => {
    if (seat.conversation.statusOf(close.name) === "replaced") return { trees: [] };
    const stopping = stopEarlierTrees(seat.services, seat.conversation);
    const earlier = stopping.catch(report("earlier trees could not be looked for"));
    // A busy agent is told of a discard through a second one, which must not run beside it.
    if (!(await settlesWithin(work.drained, CANCEL_LIMIT_MS))) await stopRunning();
    if (close.kind === "discard") await earlier.then(() => tellOfDiscard(seat, work, call, close));
    const own = await stopRunning();
    await settlesWithin(work.drained, SETTLE_LIMIT_MS);
    await seat.disconnect();
    const trees = [...new Set([...(await earlier), ...own.flat()])];
    await markClosed(seat, close).catch(report("its record could not be marked closed"));
    return combineReports(trees, problems);
  };
}

/** Starts an agent to tell, if need be and if there is room. The discard holds even if none is told. */
async function tellOfDiscard(seat: Seat, work: Queue, call: Call, { name }: Close): Promise<void> {
  const stored = await seat.conversation.read(name).catch(() => undefined);
  if (!stored?.record.agentCapabilities?.sessionCapabilities?.close) return;
  const { signal } = call;
  const start = async (): Promise<Agent> => {
    await unlessAborted(work.drained, signal);
    await seat.vacate(call);
    if (seat.services.capacity.isFull) throw new Error("There is no room for its agent.");
    return seat.launch(call, toDiscard(stored), () =>
      seat.conversation.read(name).then(() => false),
    );
  };
  call.clock.start(DISCARD_LIMIT_MS, () => call.abortWithLaunch(timedOut(DISCARD_LIMIT_MS)));
  try {
    await (seat.agent ?? (await start())).closeSession(stored.record.acpSessionId, signal);
  } catch {
    // The error of an agent that did not start has its stderr, which no event may hold.
    warn(seat, "the agent did not confirm the discard: it could not be started");
  }
}

/** Another host may have taken the session over while this one waited for its trees. */
async function markClosed({ services, conversation }: Seat, { name, kind }: Close): Promise<void> {
  const { key, isOneShot } = conversation;
  const rivals = isOneShot ? [] : await services.host.hostedElsewhere(key).catch(() => []);
  const rival = rivals.find(({ state }) => state === "open");
  if (rival) throw inUseError(rival);
  if (conversation.statusOf(name) !== "replaced") await conversation.markClosed(kind !== "release");
}

function warn({ services, conversation }: Seat, reason: string): string {
  services.host.state.emit({ type: "problem", sessionKey: conversation.key, reason });
  return reason;
}
