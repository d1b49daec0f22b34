/** After a restart, tells each user whose turn it cut off, and posts what was left unsaid. */
import { setTimeout } from "node:timers/promises";
import { interruptionOf, Journal, type SessionState } from "../controller/index.ts";
import type { Chat } from "./chat.ts";
import type { Outbox } from "./outbox.ts";

const CUT_OFF =
  "The Gateway stopped while the agent was working, so its turn was cut off. " +
  "Its commands may have partly run. Write again to go on.";
/** The pauses before each try. A Gateway takes no message until it has started. */
const PAUSES_MS = [0, 1000, 2000, 4000, 8000, 15_000, 30_000, 60_000];
/** How long a channel has to send the message of a cut turn again. */
const REPLAY_WAIT_MS = 30_000;

type Parts = { state: SessionState; chat: Chat; outbox: Outbox };

export async function catchUp(parts: Parts, signal: AbortSignal): Promise<void> {
  const { state, chat, outbox } = parts;
  async function tell(sessionKey: string): Promise<void> {
    const isOnChannel = await chat.isOnChannel(sessionKey);
    for (const pauseMs of isOnChannel ? [REPLAY_WAIT_MS] : PAUSES_MS) {
      await setTimeout(pauseMs, undefined, { signal, ref: false });
      await noteCutTurn(parts, sessionKey);
      if (await outbox.post(sessionKey)) return;
    }
  }
  const owners = await state.owners.all();
  const owed = owners.filter(
    ({ untold, conversation: { unanswered } = {} }) => untold ?? (unanswered && !unanswered.isTold),
  );
  await Promise.allSettled(owed.map(({ sessionKey }) => tell(sessionKey)));
}

/** A Gateway that is stopping cancels its turns first. An agent that obeys has still been cut off. */
export async function markCutByShutdown(
  state: SessionState,
  sessionKey: string,
  requestId: string,
): Promise<void> {
  const { leaseId, conversation } = state.owners.find(sessionKey) ?? {};
  if (leaseId === undefined || !conversation) return;
  const journal = new Journal(state, sessionKey, conversation.createdAt);
  if (!conversation.unanswered) await journal.beginTurn(leaseId, requestId);
  await journal.endTurn(leaseId, "shutdown");
}

/** Puts the notice in the outbox, once. A turn with the cut one's `requestId` is its replay, and needs none. */
export async function noteCutTurn(
  { state, outbox }: Omit<Parts, "chat">,
  sessionKey: string,
  requestId?: string,
): Promise<void> {
  const { createdAt = 0, unanswered: seen } = state.owners.find(sessionKey)?.conversation ?? {};
  if (!seen || seen.isTold || !state.leases.find(seen.leaseId)?.ending) return;
  const cause = interruptionOf(state, seen)?.cause;
  if (cause !== "host-died" && cause !== "shutdown") return;
  await state.owners.amend(sessionKey, createdAt, ({ unanswered }) => {
    if (unanswered?.leaseId !== seen.leaseId || unanswered.isTold) return {};
    if (unanswered.requestId !== requestId) outbox.addNote(sessionKey, CUT_OFF);
    return { unanswered: { ...unanswered, isTold: true } };
  });
}
