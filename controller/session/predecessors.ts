/** Two agents must never work on one conversation. These find any that is not this session's own. */
import { setTimeout } from "node:timers/promises";
import { clear, type AcpxProcessLease, type TreeReport } from "../../leases/internal.ts";
import { pidExists } from "../../platform/kill.ts";
import { findUnleased } from "../records/unleased.ts";
import type { Conversation, Stores } from "./conversation.ts";
import { inUseError } from "./errors.ts";
import type { Operation } from "./operation.ts";

const POLL_MS = 50;
/** What another host may need to stop a tree, beyond its grace periods. */
const STOP_MARGIN_MS = 3000;

/** Stops what dead hosts and plain ACPX have left of a session, and what could not be stopped before. */
export async function clearPredecessors(
  { state, host, settings }: Stores,
  { key, recordId }: Conversation,
): Promise<TreeReport[]> {
  const stopUnleased = async (): Promise<TreeReport[]> =>
    clear(host, await findUnleased({ state, observer: host.observer, settings }, key, recordId));
  return (await Promise.all([host.reapKey(key), stopUnleased()])).flat();
}

/** The same before a launch. Throws if an agent remains. */
export async function makeWay(
  stores: Stores,
  conversation: Conversation,
  operation: Operation,
): Promise<void> {
  await assertNoOtherHost(stores, conversation, operation);
  const reports = await clearPredecessors(stores, conversation);
  if (conversation.isOneShot) return;
  for (const { leaseId = "", outcome, survivors } of reports) {
    const lease = outcome === "incomplete" ? stores.state.leases.find(leaseId) : undefined;
    if (!lease || !hasAgent(lease)) continue;
    if (survivors.length > 0 && !survivors.some(({ pid }) => pid === lease.adapterPid)) continue;
    throw new Error(
      `The last agent of session "${conversation.key}" (pid ${lease.adapterPid}) could not be ` +
        "stopped, and no other may start beside it. End it as its owner, then try again.",
    );
  }
}

/** `own` is this host's new lease. Of two that are stored at once, the later one gives way. */
export async function assertNoOtherHost(
  { host, settings }: Stores,
  { key, isOneShot }: Conversation,
  { signal }: Operation,
  own?: AcpxProcessLease,
): Promise<void> {
  if (isOneShot) return;
  const orderOf = ({ startedAt, leaseId }: AcpxProcessLease): string => `${startedAt} ${leaseId}`;
  const isLeaving = (rival: AcpxProcessLease): boolean =>
    rival.state === "closing" || (!!own && rival.rootPid === 0 && orderOf(rival) > orderOf(own));

  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const rivals = (await host.hostedElsewhere(key)).filter(({ role }) => !role);
    const isTimeUp = waitedMs > settings.eofGraceMs + settings.graceMs + STOP_MARGIN_MS;
    const staying = rivals.find(
      (rival) => !isLeaving(rival) || (isTimeUp && (rival.state === "open" || hasAgent(rival))),
    );
    if (staying) throw inUseError(staying);
    if (rivals.length === 0 || isTimeUp) return;
    await setTimeout(POLL_MS);
    signal.throwIfAborted();
  }
}

function hasAgent({ role, adapterPid = 0 }: AcpxProcessLease): boolean {
  return !role && pidExists(adapterPid);
}
