import { errorMessage } from "../../platform/errors.ts";
import { recordIdOf } from "../acpx/handles.ts";
import { readRecord } from "../acpx/records.ts";
import type { AcpRuntimeHandle } from "../acpx/types.ts";
import { Pursuit, type TreeReport } from "../cleanup/pursuit.ts";
import { reap, type CleanupReport } from "../cleanup/reap.ts";
import { LeaseClaim } from "../cleanup/lease-claim.ts";
import { look } from "../cleanup/sweep.ts";
import type { Launch } from "../launch/launch.ts";
import type { Errand } from "../launch/launches.ts";
import { claimLegacyTrees } from "../legacy/index.ts";
import { settlesWithin } from "../timing.ts";
import type { Services } from "./services.ts";

export type CloseSessionInput = {
  handle: AcpRuntimeHandle;
  discardPersistentState?: boolean;
  reason?: string;
};

/** `reset` forgets the conversation. `discard` also tells the agent so, if it can be told. */
export type CloseIntent = "release" | "reset" | "discard";

const CANCEL_LIMIT_MS = 500;
const DISCARD_LIMIT_MS = 5000;
/** For ACPX to finish with a turn whose adapter is gone. */
const SETTLE_LIMIT_MS = 5000;

/**
 * Our clean-up goes first wherever it can, because ACPX's own knows no keep rule, and gives the
 * adapter only 100 ms after the end of its input.
 */
export async function closeSession(
  services: Services,
  { handle, reason = "the session was closed" }: CloseSessionInput,
  intent: CloseIntent,
): Promise<CleanupReport> {
  const { engine, launches } = services;
  const recordId = recordIdOf(handle);
  const mine = new Set<Launch>();
  function findMine(): Launch[] {
    for (const launch of launches.where((each) => each.recordId === recordId)) mine.add(launch);
    return [...mine];
  }
  const stopMine = (): Promise<TreeReport[]> =>
    Promise.all(findMine().map((launch) => launch.stop(reason)));
  const workEnds = (limitMs: number): Promise<boolean> =>
    settlesWithin(engine.work.ended(recordId), limitMs);

  async function close(): Promise<CleanupReport> {
    findMine();
    const record = await engine.store.load(recordId);
    const inherited = await reapInherited(services, handle.sessionKey.trim(), recordId);
    await workEnds(CANCEL_LIMIT_MS);

    if (intent === "discard" && record?.agentCapabilities?.sessionCapabilities?.close) {
      // ACPX follows the agent's answer with its own teardown, so a new adapter must give that answer.
      if (await sparesAny(services, findMine())) await stopMine();
      for (const launch of await tellAgent(services, handle, reason)) mine.add(launch);
    }
    const trees = await stopMine();
    await workEnds(SETTLE_LIMIT_MS);

    if (record && intent === "release") await engine.acpx.close({ handle, reason });
    else if (record) await engine.acpx.prepareFreshSession({ handle });
    // ACPX refuses to reopen a session while a turn that came meanwhile is still being turned away.
    await workEnds(SETTLE_LIMIT_MS);
    return { trees: [...inherited, ...trees] };
  }
  return engine.work.whileClosing(recordId, close).catch(async (error: unknown) => {
    await stopMine();
    throw error;
  });
}

/** What an earlier host left of this session. */
async function reapInherited(
  { context, launches }: Services,
  sessionKey: string,
  recordId: string,
): Promise<TreeReport[]> {
  const leases = (await launches.othersLeases()).filter((lease) => lease.sessionKey === sessionKey);
  const record = readRecord(context, recordId);
  return reap(context, leases, record ? await claimLegacyTrees(context, record) : []);
}

async function sparesAny({ context }: Services, launches: Launch[]): Promise<boolean> {
  const pursuits = launches.map(
    ({ lease }) => new Pursuit(context, new LeaseClaim(context, lease)),
  );
  await look(context, pursuits);
  return pursuits.some(({ verdict }) => verdict.spared.length > 0);
}

/** Resolves to what ACPX launched for it. The discard stands whether or not the agent answers. */
async function tellAgent(
  { context, engine, launches }: Services,
  handle: AcpRuntimeHandle,
  reason: string,
): Promise<Launch[]> {
  const errand: Errand = { launches: [] };
  const told = launches
    .track(errand, () => engine.acpx.close({ handle, reason, discardPersistentState: true }))
    .catch((error: unknown) => {
      const reason = `the agent did not confirm the discard: ${errorMessage(error)}`;
      context.emit({ type: "problem", sessionKey: handle.sessionKey, reason });
    });
  await settlesWithin(told, DISCARD_LIMIT_MS);
  errand.isAbandoned = true;
  return errand.launches;
}
