import { isEarlier, variableOf } from "../../platform/table.ts";
import type { LiveProcess, ProcessIdentity } from "../../platform/types.ts";
import { GATEWAY_VARIABLE, markOf } from "../../wrapper/protocol.ts";
import { gone, leaseIdOf, unknown, type Evidence, type Verdict } from "./evidence.ts";
import { findOtherRoots, findSpared } from "./spare.ts";

/** Where the search for a tree's members starts. */
export type Trail = {
  /** A verified root, if it is still running. */
  root?: LiveProcess;
  proven: readonly ProcessIdentity[];
  leaseId?: string;
  gatewayInstanceId: string;
  bornSince: string;
  adapterPid?: number;
  processGroupId?: number;
  keep?: readonly string[];
};

/** Proves a tree's members one by one, and sets aside those that must be spared. */
export function traceTree(trail: Trail, evidence: Evidence): Verdict {
  const { table } = evidence;
  const tree = findTree(trail, evidence);
  const spared = findSpared(trail, tree, evidence);
  for (const { process } of spared) tree.delete(process);

  if (tree.size > 0) {
    const reason = trail.root
      ? "its root is verified"
      : "its root is gone, and these carry its proof";
    return { answer: "ours", reason, members: table.childrenFirst(tree), spared };
  }
  if (spared.some(({ process }) => process === trail.root || process.pid === trail.adapterPid)) {
    return { ...unknown("its root or its adapter has to be spared"), spared };
  }
  if (!table.settled) return unknown("processes came and went too fast to be sure");
  return { ...gone("none of its processes is left"), spared };
}

export function hasEnvironmentOf(
  entry: LiveProcess,
  ids: { leaseId: string; gatewayInstanceId: string },
): boolean {
  return (
    leaseIdOf(entry) === ids.leaseId &&
    variableOf(entry, GATEWAY_VARIABLE) === ids.gatewayInstanceId
  );
}

function findTree(trail: Trail, evidence: Evidence): Set<LiveProcess> {
  const { table } = evidence;
  const { root, processGroupId } = trail;
  const otherRoots = findOtherRoots(trail, evidence);
  const proven = trail.proven.flatMap((identity) => table.find(identity) ?? []);
  const tops = [...(root ? [root] : []), ...proven, ...findCarriers(trail, evidence)];
  const tree = table.withDescendants(tops, otherRoots);

  // A stored group id proves nothing until a member is found in it. A host's group never counts.
  const inGroup = (entry: LiveProcess): boolean => entry.groupId === processGroupId;
  const groupCounts =
    processGroupId !== undefined &&
    processGroupId !== table.at(table.selfPid)?.groupId &&
    [...tree].some((member) => member !== root && inGroup(member));
  if (!groupCounts) return tree;
  return table.withDescendants([...tree, ...table.all.filter(inGroup)], otherRoots);
}

/** The processes that inherited the lease's mark or its environment. */
function findCarriers(
  { leaseId, gatewayInstanceId, bornSince }: Trail,
  { table }: Evidence,
): LiveProcess[] {
  if (leaseId === undefined) return [];
  const ids = { leaseId, gatewayInstanceId };
  const marked = table.having(markOn, markOf(ids));
  const named = table.having(leaseIdOf, leaseId).filter((entry) => hasEnvironmentOf(entry, ids));
  return [...marked, ...named].filter((entry) => !isEarlier(entry.birth, bornSince));
}

function markOn({ details }: LiveProcess): string | undefined {
  return details?.mark;
}
