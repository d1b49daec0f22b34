/** The keep rule: which of a tree's processes are meant to outlive it. */
import { variableOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess, Survey } from "../../platform/types.ts";
import { DEFAULT_KEEP, KEEP_VARIABLE } from "../protocol.ts";
import { isCopyOf, keepUsersCopies } from "./copies.ts";
import { findSandboxes, findTimeouts } from "./holders.ts";
import { commandOf, programName, programsOf } from "./names.ts";
import { APPLICATION, SHARED_PROGRAMS } from "./shared.ts";
import { ownWhereabouts, type Whereabouts } from "./user.ts";

export { findDoubted, ownWhereabouts, type Whereabouts } from "./user.ts";

const MULTIPLEXER_ENTRY = /^(TMUX|STY|ZELLIJ_SESSION_NAME)=./;

export type KeepRule = {
  /** The command itself is never kept. */
  adapterPid?: number;
  adapterSession: number | undefined;
  keep?: readonly string[];
  keepShared?: boolean;
  /** `multiplexersIn` the command's environment. Any other is one that its tree has entered. */
  multiplexers?: readonly string[];
  /** Default: this process's own. */
  user?: Whereabouts;
  doubted?: readonly string[];
};

/** The variables that tmux, screen and zellij give to what runs in them. */
export function multiplexersIn(env: NodeJS.ProcessEnv): string[] {
  const entries = Object.entries(env).map(([name, value = ""]) => `${name}=${value}`);
  return entries.filter((entry) => MULTIPLEXER_ENTRY.test(entry));
}

/** Each with the reason. What a kept process has started is kept too, even once it is an orphan. */
export function findKept(
  table: ProcessTable,
  members: readonly LiveProcess[],
  rule: KeepRule,
  survey?: Survey,
): Map<LiveProcess, string> {
  const kept = new Map<LiveProcess, string>();
  // Windows has neither sessions nor groups, and its Job spares nothing.
  const candidates = members.filter(
    (member) => sessionOf(member) !== undefined && member.pid !== rule.adapterPid,
  );
  const bySession = Map.groupBy(candidates, sessionOf);
  const isKept = (member: LiveProcess): boolean => kept.has(table.find(member) ?? member);
  function keep(tops: readonly LiveProcess[], reason: string): void {
    const listed = tops.flatMap((top) => table.find(top) ?? []);
    const added = table.withDescendants(listed, kept);
    for (const each of added) kept.set(each, reason);
    // A session holds only the descendants of its leader.
    for (const { pid } of added) keep(bySession.get(pid) ?? [], reason);
  }

  const daemons = candidates.filter((member) => isMeantToLive(member, rule));
  keep(daemons, "it belongs to a daemon that is meant to live");

  if (rule.keepShared !== false) {
    const { user = ownWhereabouts(), doubted = [] } = rule;
    const insiders = members.filter((member) => !isKept(member));
    for (const shared of SHARED_PROGRAMS) {
      const copies = candidates.filter(
        (each) => isCopyOf(shared, each) && (!shared.detached || isDetached(each, table, rule)),
      );
      const users = keepUsersCopies(shared, copies, table, { user, doubted, insiders, survey });
      if (users.length === 0) continue;
      const helpers = candidates.filter((member) => shared.helper?.test(commandOf(member)));
      keep([...users, ...helpers], `it belongs to ${shared.what}`);
    }
    keep(candidates.filter(isApplication), `it belongs to ${APPLICATION.what}`);
  }

  if (kept.size === 0) return kept;
  const holders = [
    ...findSandboxes(table, candidates, kept),
    ...findTimeouts(table, candidates, kept),
  ];
  for (const holder of holders) kept.set(holder, "stopping it would end a process that is spared");
  return kept;
}

/** A daemon has left the command's session. */
function isMeantToLive(member: LiveProcess, rule: KeepRule): boolean {
  if (sessionOf(member) === rule.adapterSession) return false;
  const names = [...DEFAULT_KEEP, ...(rule.keep ?? [])].map(programName);
  const isEntered = (entry: string): boolean =>
    MULTIPLEXER_ENTRY.test(entry) && rule.multiplexers?.includes(entry) === false;
  return (
    member.details?.hasKeepLimit === true ||
    variableOf(member, KEEP_VARIABLE) === "1" ||
    programsOf(member).some((program) => names.includes(program)) ||
    (member.details?.environment?.some(isEntered) ?? false)
  );
}

function isDetached(member: LiveProcess, table: ProcessTable, rule: KeepRule): boolean {
  const session = sessionOf(member) ?? 0;
  return session !== rule.adapterSession && (table.at(session)?.pid ?? member.pid) === member.pid;
}

function isApplication({ startedBySystem = false, details }: LiveProcess): boolean {
  return startedBySystem && APPLICATION.path.test(details?.executable ?? "");
}

/** Where sessions cannot be read, the group stands in. */
export function sessionOf({ sessionId, groupId }: LiveProcess): number | undefined {
  return sessionId ?? groupId;
}
