/**
 * The processes that would take a kept process along if they were stopped. They are kept for its
 * sake, but not what else they started, and each exits by itself once its children have.
 */
import type { ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { runs } from "./names.ts";

const SANDBOX = /^(bwrap|firejail|unshare)$/;
const FIRST_PROCESS = /^(sh|dash|bash|tini|dumb-init|catatonit)$/;

/**
 * A pid namespace ends with its first process, and that may end with its launcher. A shell in the
 * first place is kept only while it waits for kept processes alone.
 */
export function findSandboxes(
  table: ProcessTable,
  candidates: readonly LiveProcess[],
  kept: ReadonlyMap<LiveProcess, string>,
): LiveProcess[] {
  const above = new Set([...kept.keys()].flatMap(({ pid }) => [...table.lineage(pid)]));
  const launchers = new Set(candidates.filter((each) => runs(each, SANDBOX)).map(({ pid }) => pid));
  return candidates.flatMap((candidate) => {
    const listed = table.find(candidate);
    if (!listed || !above.has(listed) || kept.has(listed)) return [];
    const isFirstProcess =
      launchers.has(candidate.parentPid) &&
      runs(candidate, FIRST_PROCESS) &&
      table.childrenOf(listed).every((child) => kept.has(child));
    return launchers.has(candidate.pid) || isFirstProcess ? listed : [];
  });
}

/** `timeout` passes a SIGTERM on to the whole group that it leads. */
export function findTimeouts(
  table: ProcessTable,
  candidates: readonly LiveProcess[],
  kept: ReadonlyMap<LiveProcess, string>,
): LiveProcess[] {
  const groups = new Set([...kept.keys()].map(({ groupId }) => groupId));
  return candidates
    .filter((candidate) => groups.has(candidate.pid) && runs(candidate, /^g?timeout$/))
    .flatMap((timeout) => table.find(timeout) ?? [])
    .filter((timeout) => !kept.has(timeout));
}
