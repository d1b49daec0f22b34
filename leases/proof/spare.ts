import type { LiveProcess } from "../../platform/types.ts";
import { findKept, WRAPPER_NAME } from "../../wrapper/protocol.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import {
  asSeenHere,
  leaseIdOf,
  placeOf,
  type Evidence,
  type Spared,
  type TreeQuery,
} from "./evidence.ts";

/**
 * Inherited evidence can prove too much: an agent can start a daemon that is meant to live, start a
 * Gateway, or run this very clean-up.
 */
export function findSpared(query: TreeQuery, tree: Set<LiveProcess>, evidence: Evidence): Spared[] {
  const { table } = evidence;
  const inTree = (entries: Iterable<LiveProcess>): LiveProcess[] =>
    [...entries].filter((entry) => tree.has(entry));
  const belowRoot = [...tree].filter((member) => member !== query.root);
  const lineage = [...table.lineage(table.selfPid)];
  const keepRule = { adapterSession: query.processGroupId, keep: query.keep ?? [] };

  const rules: [string, Iterable<LiveProcess>][] = [
    [
      "it is this process, or was started by it",
      table.withDescendants(inTree(lineage.slice(0, 1))),
    ],
    ["it is an ancestor of this process", lineage],
    [
      "it belongs to another lease's host",
      table.withDescendants(otherHosts(query, belowRoot, evidence)),
    ],
    ["it belongs to a daemon that is meant to live", findKept(table, belowRoot, keepRule)],
  ];
  const spared = new Map<LiveProcess, Spared>();
  for (const [reason, processes] of rules) {
    for (const process of inTree(processes)) {
      if (!spared.has(process)) spared.set(process, { process, reason });
    }
  }
  return [...spared.values()];
}

/** The roots of other leases, those of Gateways with other state directories included. */
export function findOtherRoots(query: TreeQuery, evidence: Evidence): Set<LiveProcess> {
  const stored = otherLeases(query, evidence).flatMap(
    ({ rootPid, rootBirth = "" }) => evidence.table.find({ pid: rootPid, birth: rootBirth }) ?? [],
  );
  const live = evidence.table
    .having(looksLikeWrapper, true)
    .filter((entry) => isOtherWrapper(entry, query));
  return new Set([...stored, ...live].filter((entry) => entry !== query.root));
}

function otherHosts(query: TreeQuery, members: LiveProcess[], evidence: Evidence): LiveProcess[] {
  const { table } = evidence;
  const stored = new Set(otherLeases(query, evidence).map(({ host }) => host && table.find(host)));
  const isHost = (member: LiveProcess): boolean =>
    stored.has(member) || table.childrenOf(member).some((child) => isOtherWrapper(child, query));
  // An adapter may host sessions of its own. Only as the root's child is it known by its pid.
  const isAdapter = ({ pid, parentPid }: LiveProcess): boolean =>
    pid === query.adapterPid && parentPid === query.root?.pid;
  return members.filter((member) => !isAdapter(member) && isHost(member));
}

function otherLeases({ leaseId }: TreeQuery, evidence: Evidence): AcpxProcessLease[] {
  const { leases, realm } = evidence;
  return leases
    .map((lease) => asSeenHere(lease, evidence))
    .filter((lease) => lease.leaseId !== leaseId && placeOf(lease, realm) === "here");
}

function isOtherWrapper(entry: LiveProcess, query: TreeQuery): boolean {
  return looksLikeWrapper(entry) && leaseIdOf(entry) !== query.leaseId;
}

/** A look-alike can only gain by this, since it is used to spare and never to prove. */
function looksLikeWrapper(entry: LiveProcess): boolean {
  if (leaseIdOf(entry) === undefined) return false;
  return entry.details?.argv?.some((word) => word.includes(WRAPPER_NAME)) ?? false;
}
