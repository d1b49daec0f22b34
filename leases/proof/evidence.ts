import { isCoarser, refineBirth } from "../../platform/darwin/births.ts";
import { variableOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess, ProcessIdentity, Realm, Survey } from "../../platform/types.ts";
import type { KeepRule } from "../../wrapper/keep/index.ts";
import { LEASE_VARIABLE } from "../../wrapper/protocol.ts";
import type { AcpxProcessLease } from "../store/lease.ts";

/** All that a verdict may rest on. */
export type Evidence = {
  gatewayInstanceId: string;
  wrapperRoot: string;
  realm: Realm;
  table: ProcessTable;
  /** Every unfinished lease in the state directory. */
  leases: readonly AcpxProcessLease[];
  /** The ids of those among them whose `hostThread` has ended. */
  endedThreads: ReadonlySet<string>;
  /** Asked only about shared programs, and only to spare them. */
  survey?: Survey;
};

/** Where the search for a tree's members starts. */
export type TreeQuery = {
  /** A verified root, if it is still running. */
  root?: LiveProcess;
  rootPid?: number;
  rootBirth?: string;
  proven: readonly ProcessIdentity[];
  leaseId?: string;
  gatewayInstanceId: string;
  bornSince: string;
  adapterPid?: number;
  processGroupId?: number;
  hostSession?: number;
  /** An operator has named what the keep rule would spare, so that rule does not apply. */
  includesKept?: boolean;
} & Pick<KeepRule, "keep" | "keepShared" | "multiplexers" | "user" | "doubted">;

export type Spared = { process: LiveProcess; reason: string };

export type Verdict = {
  answer: "ours" | "gone" | "unknown";
  reason: string;
  /** What may be signalled, children first. Empty unless the answer is `ours`. */
  members: LiveProcess[];
  spared: Spared[];
};

export function unknown(reason: string): Verdict {
  return { answer: "unknown", reason, members: [], spared: [] };
}

/** Only its own host cleans up a tree while that host lives. */
export const HOSTED: Verdict = unknown("its host is alive");

export function gone(reason: string): Verdict {
  return { answer: "gone", reason, members: [], spared: [] };
}

/** Whether the pids in a lease mean anything here. */
export function placeOf(
  { realm }: AcpxProcessLease,
  here: Realm,
): "here" | "earlier boot" | "elsewhere" {
  if (!realm) return "here";
  // With no boot id, an earlier boot passes for this one. No process has its lease's ids or mark.
  const isSameBoot = realm.boot && here.boot ? realm.boot === here.boot : undefined;
  if (isSameBoot === undefined && realm.machine !== here.machine) return "elsewhere";
  if (isSameBoot !== false) return realm.namespace === here.namespace ? "here" : "elsewhere";
  return realm.machine === here.machine ? "earlier boot" : "elsewhere";
}

/** A lease with its births in this back end's unit, where they convert. Never to be stored. */
export function asSeenHere(lease: AcpxProcessLease, { realm, table }: Evidence): AcpxProcessLease {
  if (!lease.realm || !isCoarser(lease.realm, realm)) return lease;
  const { host, rootPid, rootBirth } = lease;
  return {
    ...lease,
    realm,
    host: host && { ...host, birth: refineBirth(host, table) },
    rootBirth: rootBirth && refineBirth({ pid: rootPid, birth: rootBirth }, table),
  };
}

/** The lease that a process's environment names. */
export function leaseIdOf(entry: LiveProcess): string | undefined {
  return variableOf(entry, LEASE_VARIABLE);
}

/** No process of a lease is older than this. */
export function earliestBirth(lease: AcpxProcessLease): string {
  return lease.rootBirth ?? lease.host?.birth ?? "0";
}
