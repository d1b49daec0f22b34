/** Two agents must never work on one conversation. These find any that is not this session's own. */
import { setTimeout } from "node:timers/promises";
import type { Acpx } from "../acpx/index.ts";
import type { Conversation } from "../conversations/index.ts";
import { clear } from "../leases/internal.ts";
import type { AcpxProcessLease, LeaseHost, Target, TreeReport } from "../leases/internal.ts";
import { pidExists } from "../platform/kill.ts";
import type { TurnSettings } from "./prompt.ts";

const POLL_MS = 50;
/** What another host may need to stop a tree, beyond its grace periods. */
const STOP_MARGIN_MS = 3000;

export type Hosting = {
  host: LeaseHost;
  acpx: Acpx;
  settings: TurnSettings & {
    startupTimeoutMs: number;
    idleTimeoutMs?: number;
    maxLiveSessions?: number;
  };
  /** The agent that plain ACPX left running for a record, if there is one. */
  findUnleased(sessionKey: string, recordId: string | undefined): Promise<Target[]>;
};

/** Stops what dead hosts and plain ACPX have left of a session, and what could not be stopped before. */
export async function stopEarlierTrees(hosting: Hosting, of: Conversation): Promise<TreeReport[]> {
  const { host } = hosting;
  const unleased = hosting.findUnleased(of.key, of.recordId).then((found) => clear(host, found));
  return (await Promise.all([host.reapKey(of.key), unleased])).flat();
}

/** The same before a launch. Throws if an agent remains. */
export async function stopEarlierAgents(hosting: Hosting, of: Conversation): Promise<void> {
  const reports = await stopEarlierTrees(hosting, of);
  if (of.isOneShot) return;
  for (const { leaseId = "", outcome, survivors } of reports) {
    const lease = outcome === "incomplete" ? hosting.host.state.leases.find(leaseId) : undefined;
    if (!lease || !hasAgent(lease)) continue;
    if (survivors.length > 0 && !survivors.some(({ pid }) => pid === lease.adapterPid)) continue;
    throw new Error(
      `The last agent of session "${of.key}" (pid ${lease.adapterPid}) could not be ` +
        "stopped, and no other may start beside it. End it as its owner, then try again.",
    );
  }
}

/** Waits for a host that is leaving. If another's lease is stored at the same time as our `own`, the later one gives way. */
export async function assertNoOtherHost(
  host: LeaseHost,
  { key, isOneShot }: Conversation,
  signal: AbortSignal,
  own?: AcpxProcessLease,
): Promise<void> {
  if (isOneShot) return;
  const orderOf = ({ startedAt, leaseId }: AcpxProcessLease): string => `${startedAt} ${leaseId}`;
  const isLeaving = (rival: AcpxProcessLease): boolean =>
    rival.state === "closing" || (!!own && rival.rootPid === 0 && orderOf(rival) > orderOf(own));

  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const rivals = (await host.hostedElsewhere(key)).filter(({ role }) => !role);
    const isTimeUp = waitedMs > host.settings.eofGraceMs + host.settings.graceMs + STOP_MARGIN_MS;
    const staying = rivals.find(
      (rival) => !isLeaving(rival) || (isTimeUp && (rival.state === "open" || hasAgent(rival))),
    );
    if (staying) throw inUseError(staying);
    if (rivals.length === 0 || isTimeUp) return;
    await setTimeout(POLL_MS);
    signal.throwIfAborted();
  }
}

export function inUseError({ sessionKey, host, leaseId }: AcpxProcessLease): Error {
  return new Error(
    `Session "${sessionKey}" is in use by another host (pid ${host?.pid}, lease ${leaseId}). ` +
      'Close it there, end its agent with "acpx-lifecycle stop", or use another key.',
  );
}

function hasAgent({ role, adapterPid = 0 }: AcpxProcessLease): boolean {
  return !role && pidExists(adapterPid);
}
