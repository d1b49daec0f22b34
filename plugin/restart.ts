/** What is owed after a restart or a reload: to sessions, to their users, and to the last controller. */
import { setImmediate, setTimeout } from "node:timers/promises";
import { interruptionOf, Journal, reopened } from "../controller/index.ts";
import type { ControllerParts, LifecycleController, SessionState } from "../controller/index.ts";
import type { Chat } from "./chat.ts";
import type { CoreSessions } from "./core-sessions.ts";
import type { Outbox } from "./outbox.ts";

const CUT_OFF =
  "The Gateway stopped while the agent was working, so its turn was cut off. " +
  "Its commands may have partly run. Write again to go on.";
/** The pauses before each try. A Gateway takes no message until it has started. */
const PAUSES_MS = [0, 1000, 2000, 4000, 8000, 15_000, 30_000, 60_000];
/** How long a channel has to send the message of a cut turn again. */
const REPLAY_WAIT_MS = 30_000;
const RELOAD_ROUNDS = 30;

type Parts = { state: SessionState; chat: Chat; outbox: Outbox };

/** A session that core still has is open, though the official plugin and our earlier releases closed each at a shutdown. */
export async function reopenSessions(
  { state, store }: ControllerParts,
  core: CoreSessions,
  signal: AbortSignal,
): Promise<void> {
  for (const { recordId, sessionKey, closed, isDiscarded } of await state.records.all()) {
    if (!closed || isDiscarded || recordId !== sessionKey) continue;
    await setImmediate();
    if (signal.aborted) return;
    if (core.find(sessionKey)?.mode === "persistent") await store.update(recordId, reopened);
  }
}

/** After a reload, the last controller may still be stopping trees. This reaps those that it gives up on. */
export async function reapAfterReload(
  controller: LifecycleController,
  { leases }: SessionState,
): Promise<void> {
  const findLeaving = async (): Promise<string[]> =>
    (await leases.unfinished())
      .filter(
        ({ host, state, abandonedAt }) =>
          host?.pid === process.pid && state === "closing" && !abandonedAt,
      )
      .map(({ leaseId }) => leaseId);
  const leaving = await findLeaving();
  if (leaving.length === 0) return;
  for (let round = 0; round < RELOAD_ROUNDS; round++) {
    await setTimeout(1000, undefined, { ref: false });
    if (!(await findLeaving()).some((leaseId) => leaving.includes(leaseId))) break;
  }
  await controller.reapStartupOrphans();
}

/** Tells each user whose turn was cut off, and posts what was left unsaid. */
export async function catchUp(parts: Parts, signal: AbortSignal): Promise<void> {
  const { state, chat, outbox } = parts;
  async function tell(sessionKey: string): Promise<void> {
    const isOnChannel = !!(await chat.findAddress(sessionKey));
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
