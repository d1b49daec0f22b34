/** What a close does, once the calls before it have been told to end. */
import { toDiscard, type Agent, type AgentTrees } from "../acpx/index.ts";
import type { Conversation, ConversationName } from "../conversations/index.ts";
import {
  combineReports,
  describeFailure,
  settlesWithin,
  unlessAborted,
} from "../leases/internal.ts";
import type { CleanupReport, Intent, Queue, TreeReport } from "../leases/internal.ts";
import { Call } from "./call.ts";
import { inUseError, stopEarlierTrees } from "./predecessors.ts";
import type { Seat, SeatServices } from "./seat.ts";

/** How long a close waits for a turn to obey its cancel, and for the agent to confirm a discard. */
const CANCEL_LIMIT_MS = 500;
const DISCARD_LIMIT_MS = 5000;
/** For a call to end once its agent is gone. */
export const SETTLE_LIMIT_MS = 5000;

/** `reset` forgets the conversation. `discard` also tells the agent so, if it can be told. */
export type CloseKind = "release" | "reset" | "discard";

type Parts = { services: SeatServices; conversation: Conversation; seat: Seat; work: Queue };

type Close = {
  name: ConversationName;
  kind: CloseKind;
  intent: Intent;
  /** The trees that were running when the close came. They are in its report, even if they have ended. */
  running: Set<AgentTrees>;
  /** Aborted by the next close, or a shutdown. */
  launch: AbortSignal;
};

/** The trees end whatever else fails. What did fail is the report's `problem`. */
export async function runClose(parts: Parts, close: Close): Promise<CleanupReport> {
  const { services, conversation, seat, work } = parts;
  const { name, kind, intent, running } = close;
  if (conversation.statusOf(name) === "replaced") return { trees: [] };
  const problems: string[] = [];
  const report = (what: string) => (error: unknown) => {
    problems.push(warn(parts, `${what}: ${describeFailure(error)}`));
    return [];
  };
  async function stopRunning(): Promise<TreeReport[]> {
    if (seat.trees?.hasEnded === false) running.add(seat.trees);
    return (await Promise.all([...running].map((trees) => trees.stop(intent)))).flat();
  }

  const earlier = stopEarlierTrees(services, conversation).catch(
    report("earlier trees could not be looked for"),
  );
  // A busy agent is told of a discard through a second one, which must not run beside it.
  if (!(await settlesWithin(work.drained, CANCEL_LIMIT_MS))) await stopRunning();
  if (kind === "discard") await earlier.then(() => tellOfDiscard(parts, close));
  const own = await stopRunning();
  await settlesWithin(work.drained, SETTLE_LIMIT_MS);
  await seat.disconnect();
  const trees = [...new Set([...(await earlier), ...own])];
  await markClosed(parts, close).catch(report("its record could not be marked closed"));
  return combineReports(trees, problems);
}

/** The discard stands whether or not the agent hears of it, so no other agent is evicted for that. */
async function tellOfDiscard(parts: Parts, { name, launch }: Close): Promise<void> {
  const { services, conversation, seat, work } = parts;
  const stored = await conversation.read(name).catch(() => undefined);
  if (!stored?.record.agentCapabilities?.sessionCapabilities?.close) return;
  const call = new Call("discard", { timeoutMs: DISCARD_LIMIT_MS });
  const start = async (): Promise<Agent> => {
    const signals = { call: call.signal, launch: AbortSignal.any([call.signal, launch]) };
    await unlessAborted(work.drained, call.signal);
    await seat.vacate(signals);
    if (services.capacity.isFull) throw new Error("There is no room for its agent.");
    const isOutdated = (): Promise<boolean> => conversation.read(name).then(() => false);
    return (await seat.launch(toDiscard(stored), signals, isOutdated)).agent;
  };
  call.startClock();
  try {
    await (seat.agent ?? (await start())).closeSession(stored.record.acpSessionId, call.signal);
  } catch {
    // The error of an agent that did not start has its stderr, which no event may hold.
    warn(parts, "the agent did not confirm the discard: it could not be started");
  }
  call.stopClock();
}

/** Another host may have taken the session over while this one waited for its trees. */
async function markClosed({ services, conversation }: Parts, { name, kind }: Close): Promise<void> {
  const { key, isOneShot } = conversation;
  const rivals = isOneShot ? [] : await services.host.hostedElsewhere(key).catch(() => []);
  const rival = rivals.find(({ state }) => state === "open");
  if (rival) throw inUseError(rival);
  if (conversation.statusOf(name) !== "replaced") await conversation.markClosed(kind !== "release");
}

function warn({ services, conversation }: Parts, reason: string): string {
  services.host.state.emit({ type: "problem", sessionKey: conversation.key, reason });
  return reason;
}
