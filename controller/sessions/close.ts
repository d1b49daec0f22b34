import {
  combineReports,
  type CleanupReport,
  type TreeReport,
} from "../../leases/cleanup/cleanup.ts";
import { clear } from "../../leases/cleanup/reap.ts";
import type { Intent } from "../../leases/store/ending.ts";
import { describeFailure } from "../../leases/store/files.ts";
import { settlesWithin } from "../../leases/timing.ts";
import { errorMessage } from "../../platform/errors.ts";
import { recordIdOf } from "../acpx/handles.ts";
import type { LeasedRuntime } from "../acpx/runtime.ts";
import type { AcpRuntimeHandle } from "../acpx/types.ts";
import type { Launch } from "../live/launch.ts";
import type { Launches } from "../live/launches.ts";
import { closedError, Operation, type Purpose } from "../live/operation.ts";
import type { SessionState } from "../state.ts";

export type CloseSessionInput = {
  handle: AcpRuntimeHandle;
  discardPersistentState?: boolean;
  reason?: string;
};

export type Closing = {
  handle: AcpRuntimeHandle;
  /** `reset` forgets the conversation. `discard` also tells the agent so, if it can be told. */
  kind: "release" | "reset" | "discard";
  intent: Intent;
  /** What ensures had launched for it when the close was called. */
  interrupted: Launch[];
};

const CANCEL_LIMIT_MS = 500;
const DISCARD_LIMIT_MS = 5000;
/** For ACPX to finish with a turn whose adapter is gone. */
const SETTLE_LIMIT_MS = 5000;

/** Ends the launches of the ensures that a close would otherwise have to wait for. */
export function interruptEnsures(
  launches: Launches,
  matches: (purpose: Purpose) => boolean,
  intent: Intent,
): Launch[] {
  const ensures = [...launches.operations].filter(
    ({ purpose }) => purpose.kind === "ensure" && matches(purpose),
  );
  for (const operation of ensures) operation.abort(closedError(), intent);
  return ensures.flatMap((operation) => operation.launches);
}

/** The trees end whatever else fails. What did fail is the report's `problem`. */
export function closeSession(
  { state, launches, runtime }: { state: SessionState; launches: Launches; runtime: LeasedRuntime },
  { handle, kind, intent, interrupted }: Closing,
): Promise<CleanupReport> {
  const [sessionKey, recordId] = [handle.sessionKey.trim(), recordIdOf(handle)];
  const { acpx, store, turns } = runtime;
  const workEnds = (limitMs: number): Promise<boolean> =>
    settlesWithin(turns.ended(recordId), limitMs);
  const problems: string[] = [];
  const attempt = <T>(what: string, step: Promise<T>): Promise<T | undefined> =>
    step.catch((error: unknown) => {
      const reason = `${what}: ${describeFailure(error)}`;
      problems.push(reason);
      state.emit({ type: "problem", sessionKey, reason });
      return undefined;
    });

  return turns.whileClosing(recordId, intent, async () => {
    const agents = launches.where((launch) => launch.recordId === recordId);
    for (const { tree } of agents) tree.intend(intent);
    const inherited = attempt(
      "earlier trees could not be looked for",
      stopInherited(state, launches, handle),
    );
    const isOpen = agents.some(({ isHandedOver }) => isHandedOver);
    const record =
      isOpen && kind !== "discard"
        ? undefined
        : await attempt("its record could not be read", store.load(recordId));
    const isIdle = await workEnds(CANCEL_LIMIT_MS);

    if (kind === "discard" && record?.agentCapabilities?.sessionCapabilities?.close) {
      // ACPX tells a busy agent through a second adapter, which must not run beside the first.
      await Promise.all([inherited, ...(isIdle ? [] : agents).map((each) => each.stop(intent))]);
      await workEnds(SETTLE_LIMIT_MS);
      agents.push(...(await tellAgent(launches, runtime, handle, intent)));
    }
    const trees = await Promise.all(
      [...new Set([...interrupted, ...agents])].map((each) => each.stop(intent)),
    );
    await workEnds(SETTLE_LIMIT_MS);

    if (isOpen || record) {
      const closing =
        kind === "release"
          ? acpx.close({ handle, reason: "" })
          : acpx.prepareFreshSession({ handle });
      await attempt("its record could not be marked closed", closing);
    }
    if (kind !== "release" && problems.length > 0) store.unsavedDiscards.add(recordId);
    runtime.conversations.delete(recordId);
    // ACPX refuses to reopen a session while a turn that came meanwhile is still being turned away.
    await workEnds(SETTLE_LIMIT_MS);
    return combineReports([...((await inherited) ?? []), ...trees.flat()], problems);
  });
}

/** What an earlier host left of this session. */
async function stopInherited(
  { owners, records, unleased }: SessionState,
  launches: Launches,
  handle: AcpRuntimeHandle,
): Promise<TreeReport[]> {
  const sessionKey = handle.sessionKey.trim();
  const record = owners.find(sessionKey)?.leaseId === undefined && records.find(recordIdOf(handle));
  const targets = record
    ? await unleased?.findTrees(launches.host.observer, { only: record })
    : undefined;
  return (
    await Promise.all([launches.reapSession(sessionKey), clear(launches.host, targets ?? [])])
  ).flat();
}

/** Resolves to what ACPX launched for it. The discard stands whether or not the agent answers. */
async function tellAgent(
  launches: Launches,
  { acpx }: LeasedRuntime,
  handle: AcpRuntimeHandle,
  intent: Intent,
): Promise<Launch[]> {
  const { sessionKey } = handle;
  const operation = new Operation({ kind: "discard", sessionKey, recordId: recordIdOf(handle) });
  launches.begin(operation);
  const told = operation
    .run(() => acpx.close({ handle, reason: "", discardPersistentState: true }))
    .catch((error: unknown) => {
      // The message of an agent that did not start has its stderr, which no event may hold.
      const why = operation.launch?.tree.isConfirmed ? errorMessage(error) : "it did not start";
      const reason = `the agent did not confirm the discard: ${why}`;
      launches.host.state.emit({ type: "problem", sessionKey, reason: operation.hide(reason) });
    });
  await settlesWithin(told, DISCARD_LIMIT_MS);
  operation.abort(closedError(), intent);
  await launches.end(operation);
  return operation.launches;
}
