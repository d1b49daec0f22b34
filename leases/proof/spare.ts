import type { LiveProcess } from "../../platform/types.ts";
import { findKept } from "../../wrapper/keep/index.ts";
import { WRAPPER_NAME } from "../../wrapper/protocol.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import {
  asSeenHere,
  leaseIdOf,
  placeOf,
  type Evidence,
  type Spared,
  type TreeQuery,
} from "./evidence.ts";

type LeaseIndex = Record<"byRoot" | "byHost", Map<LiveProcess | undefined, AcpxProcessLease[]>>;

const indexes = new WeakMap<Evidence, LeaseIndex>();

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
  const rule = { ...query, adapterSession: query.processGroupId ?? query.hostSession };
  const kept = findKept(table, query.includesKept ? [] : belowRoot, rule, evidence.survey);

  const rules: [string, Iterable<LiveProcess>][] = [
    [
      "it is this process, or was started by it",
      table.withDescendants(inTree(lineage.slice(0, 1))),
    ],
    ["it is an ancestor of this process", lineage],
    [
      "it belongs to a program that is running other sessions",
      table.withDescendants(otherHosts(query, belowRoot, evidence)),
    ],
    ...Array.from(kept, ([process, reason]): [string, LiveProcess[]] => [reason, [process]]),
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
export function findOtherRoots(
  query: TreeQuery,
  evidence: Evidence,
): Pick<Set<LiveProcess>, "has"> {
  const { byRoot } = indexLeases(evidence);
  const isRoot = (entry: LiveProcess): boolean =>
    hasOther(byRoot.get(entry), query) || isOtherWrapper(entry, query);
  return { has: (entry) => entry !== query.root && isRoot(entry) };
}

function otherHosts(query: TreeQuery, members: LiveProcess[], evidence: Evidence): LiveProcess[] {
  const { byHost } = indexLeases(evidence);
  const isHost = (member: LiveProcess): boolean =>
    hasOther(byHost.get(member), query) ||
    evidence.table.childrenOf(member).some((child) => isOtherWrapper(child, query));
  // An adapter may host sessions of its own. Only as the root's child is it known by its pid.
  const isAdapter = ({ pid, parentPid }: LiveProcess): boolean =>
    pid === query.adapterPid && parentPid === query.root?.pid;
  return members.filter((member) => !isAdapter(member) && isHost(member));
}

/** Once for each listing, however many trees are judged by it. */
function indexLeases(evidence: Evidence): LeaseIndex {
  const known = indexes.get(evidence);
  if (known) return known;
  const { table, leases, realm } = evidence;
  const here = leases
    .map((lease) => asSeenHere(lease, evidence))
    .filter((lease) => placeOf(lease, realm) === "here");
  const index = {
    byRoot: Map.groupBy(here, ({ rootPid: pid, rootBirth: birth = "" }) =>
      table.find({ pid, birth }),
    ),
    byHost: Map.groupBy(here, ({ host }) => host && table.find(host)),
  };
  indexes.set(evidence, index);
  return index;
}

function hasOther(leases: AcpxProcessLease[] | undefined, { leaseId }: TreeQuery): boolean {
  return leases?.some((lease) => lease.leaseId !== leaseId) ?? false;
}

function isOtherWrapper(entry: LiveProcess, query: TreeQuery): boolean {
  return looksLikeWrapper(entry) && leaseIdOf(entry) !== query.leaseId;
}

/** A look-alike can only gain by this, since it is used to spare and never to prove. */
function looksLikeWrapper(entry: LiveProcess): boolean {
  if (leaseIdOf(entry) === undefined) return false;
  return entry.details?.argv?.some((word) => word.includes(WRAPPER_NAME)) ?? false;
}
