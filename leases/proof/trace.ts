import { isEarlier, variableOf } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { GATEWAY_VARIABLE, markOf } from "../../wrapper/protocol.ts";
import {
  gone,
  leaseIdOf,
  unknown,
  type Evidence,
  type TreeQuery,
  type Verdict,
} from "./evidence.ts";
import { findOtherRoots, findSpared } from "./spare.ts";

/** Proves a tree's members one by one, and sets aside those that must be spared. */
export function traceTree(query: TreeQuery, evidence: Evidence): Verdict {
  const { table } = evidence;
  const tree = findTree(query, evidence);
  const spared = findSpared(query, tree, evidence);
  for (const { process } of spared) tree.delete(process);

  if (tree.size > 0) {
    const reason = query.root
      ? "its wrapper is still running"
      : "its wrapper died; these processes came from this session";
    return { answer: "ours", reason, members: table.childrenFirst(tree), spared };
  }
  if (spared.some(({ process }) => process === query.root || process.pid === query.adapterPid)) {
    return {
      ...unknown("its wrapper or its agent is one of the processes that must be left running"),
      spared,
    };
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

function findTree(query: TreeQuery, evidence: Evidence): Set<LiveProcess> {
  const { table } = evidence;
  const { root, processGroupId } = query;
  const otherRoots = findOtherRoots(query, evidence);
  const proven = query.proven.flatMap((identity) => table.find(identity) ?? []);
  const tops = [...(root ? [root] : []), ...proven, ...findCarriers(query, evidence)];
  const tree = table.withDescendants(tops, otherRoots);

  // A stored group id proves nothing until a member is found in it. A host's group never counts.
  const inGroup = (entry: LiveProcess): boolean => entry.groupId === processGroupId;
  const groupCounts =
    processGroupId !== undefined &&
    processGroupId !== table.at(table.selfPid)?.groupId &&
    [...tree].some((member) => member !== root && inGroup(member));
  if (!groupCounts) return tree;
  return table.withDescendants([...tree, ...table.having(groupOf, processGroupId)], otherRoots);
}

/** The processes that inherited the lease's mark or its environment. */
function findCarriers(
  { leaseId, gatewayInstanceId, bornSince, rootPid, rootBirth }: TreeQuery,
  { table }: Evidence,
): LiveProcess[] {
  if (leaseId === undefined) return [];
  const ids = { leaseId, gatewayInstanceId };
  const marked = table.having(markOn, markOf(ids));
  const named = table.having(leaseIdOf, leaseId).filter((entry) => hasEnvironmentOf(entry, ids));
  // A root on its way out still shows the mark, but is no leftover.
  const isRoot = ({ pid, birth }: LiveProcess): boolean => pid === rootPid && birth === rootBirth;
  return [...marked, ...named].filter(
    (entry) => !isRoot(entry) && !isEarlier(entry.birth, bornSince),
  );
}

function markOn({ details }: LiveProcess): string | undefined {
  return details?.mark;
}

function groupOf({ groupId }: LiveProcess): number | undefined {
  return groupId;
}
