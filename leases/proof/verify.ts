import { isAbsolute, relative, sep } from "node:path";
import type { LiveProcess, ProcessIdentity } from "../../platform/types.ts";
import { matchesHash, type AcpxProcessLease } from "../store/lease.ts";
import {
  asSeenHere,
  earliestBirth,
  gone,
  leaseIdOf,
  placeOf,
  unknown,
  type Evidence,
  type TreeQuery,
  type Verdict,
} from "./evidence.ts";
import { hasEnvironmentOf, traceTree } from "./trace.ts";

/**
 * Whether a lease's processes are ours to stop. A pure function of the evidence.
 * `proven` are the members from an earlier verdict, whose proof holds for as long as they live.
 */
export function verifyLease(
  stored: AcpxProcessLease,
  evidence: Evidence,
  proven: readonly ProcessIdentity[] = [],
  { includesKept }: Pick<TreeQuery, "includesKept"> = {},
): Verdict {
  const lease = asSeenHere(stored, evidence);
  if (lease.gatewayInstanceId !== evidence.gatewayInstanceId) {
    return unknown("it is another Gateway's lease");
  }
  if (lease.wrapperRoot !== evidence.wrapperRoot) {
    return unknown("its lease was copied from another state directory");
  }
  if (!isInside(lease.wrapperRoot, lease.wrapperPath)) {
    return unknown("its lease names a wrapper outside this state directory");
  }
  const place = placeOf(lease, evidence.realm);
  if (place === "elsewhere") {
    return unknown(
      "it was started on another machine, in another container or pid namespace, or with another way of tracking processes",
    );
  }
  if (place === "earlier boot") return gone("the machine has restarted since");

  const root = findRoot(lease, evidence);
  const doubt = root
    ? whyRootIsUnverified(lease, root, evidence)
    : whyAbsenceIsUnverified(lease, evidence);
  if (doubt) return unknown(doubt);
  const bornSince = earliestBirth(lease);
  return traceTree({ ...lease, root, proven, bornSince, includesKept }, evidence);
}

/** A lease whose host is alive is that host's to clean up. */
export function hostIsAlive(stored: AcpxProcessLease, evidence: Evidence): boolean {
  const lease = asSeenHere(stored, evidence);
  if (lease.abandonedAt !== undefined) return false;
  if (!lease.host || placeOf(lease, evidence.realm) !== "here") return false;
  if (evidence.table.find(lease.host)) return !evidence.endedThreads.has(lease.leaseId);
  // `/proc` can hide a host, but the root of a dead one would have had a new parent by now.
  // Windows, which has no groups, gives it none.
  const root = findRoot(lease, evidence);
  const isHidden = root?.parentPid === lease.host.pid && !evidence.table.at(lease.host.pid);
  return isHidden && root.groupId !== undefined;
}

function isInside(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route !== "" && !isAbsolute(route) && route.split(sep)[0] !== "..";
}

function findRoot(
  { rootPid, rootBirth }: AcpxProcessLease,
  { table }: Evidence,
): LiveProcess | undefined {
  const root = rootBirth === undefined ? undefined : table.find({ pid: rootPid, birth: rootBirth });
  return root?.exiting ? undefined : root;
}

function whyRootIsUnverified(
  lease: AcpxProcessLease,
  root: LiveProcess,
  { table }: Evidence,
): string | undefined {
  if (!runsWrapper(root, lease)) return "the process that its lease names does not run its wrapper";
  if (root.details?.environment && !hasEnvironmentOf(root, lease)) {
    return "its wrapper's environment does not name its lease";
  }
  const adapter = table.childrenOf(root).find(({ pid }) => pid === lease.adapterPid);
  if (adapter && lease.hostSession === undefined && adapter.groupId !== lease.processGroupId)
    return "its agent is in another group of processes than its lease says";
  return undefined;
}

/** The root is not gone if the lease has only its pid or its birth wrong. */
function whyAbsenceIsUnverified(lease: AcpxProcessLease, { table }: Evidence): string | undefined {
  const isLookalike = (entry: LiveProcess): boolean =>
    (entry.pid === lease.rootPid) !== (entry.birth === lease.rootBirth) &&
    runsWrapper(entry, lease) &&
    hasEnvironmentOf(entry, lease);
  const named = table.having(leaseIdOf, lease.leaseId);
  return named.some(isLookalike)
    ? "its wrapper is running, but is not the process that its lease names"
    : undefined;
}

function runsWrapper({ details }: LiveProcess, lease: AcpxProcessLease): boolean {
  if (details?.executable === lease.wrapperPath) return true;
  // On the host's Node, or seen through `ps`, the wrapper shows only in the command.
  const argv = details?.argv ?? [];
  if (!argv.join(" ").includes(lease.wrapperPath)) return false;
  // An emulator, such as Rosetta or QEMU, puts itself first, and may repeat the program's path.
  return [0, 1, 2].some((skipped) => matchesHash(argv.slice(skipped), lease.commandHash));
}
