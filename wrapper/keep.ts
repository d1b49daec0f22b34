/** The keep rule: which of a tree's processes are meant to outlive it. */
import { basename } from "node:path";
import { variableOf, type ProcessTable } from "../platform/table.ts";
import type { LiveProcess } from "../platform/types.ts";
import { DEFAULT_KEEP, KEEP_VARIABLE } from "./protocol.ts";
import { APPLICATION, SHARED_PROGRAMS, type SharedProgram } from "./shared.ts";

const MULTIPLEXER_ENTRY = /^(TMUX|STY|ZELLIJ_SESSION_NAME)=./;
const MEANT_TO_LIVE = "it belongs to a daemon that is meant to live";

export type KeepRule = {
  /** The command itself is never kept. */
  adapterPid?: number;
  adapterSession: number | undefined;
  keep?: readonly string[];
  keepShared?: boolean;
  /** `multiplexersIn` the command's environment. Any other is one that its tree has entered. */
  multiplexers?: readonly string[];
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
): Map<LiveProcess, string> {
  const kept = new Map<LiveProcess, string>();
  // Windows has neither sessions nor groups, and its Job spares nothing.
  const candidates = members.filter(
    (member) => sessionOf(member) !== undefined && member.pid !== rule.adapterPid,
  );
  const bySession = Map.groupBy(candidates, sessionOf);
  function keep(tops: readonly LiveProcess[], reason: string): void {
    const listed = tops.flatMap((top) => table.find(top) ?? []);
    const added = table.withDescendants(listed, kept);
    for (const each of added) kept.set(each, reason);
    // A session holds only the descendants of its leader.
    for (const { pid } of added) keep(bySession.get(pid) ?? [], reason);
  }

  keep(
    candidates.filter((member) => isMeantToLive(member, rule)),
    MEANT_TO_LIVE,
  );
  if (rule.keepShared === false) return kept;
  const isDetached = (member: LiveProcess): boolean => {
    const session = sessionOf(member) ?? 0;
    return session !== rule.adapterSession && (table.at(session)?.pid ?? member.pid) === member.pid;
  };
  for (const shared of SHARED_PROGRAMS) {
    const found = candidates.filter((member) => isShared(member, shared, isDetached));
    if (found.length === 0) continue;
    const helpers = candidates.filter((member) => shared.helper?.test(commandOf(member)));
    keep([...found, ...helpers], `it belongs to ${shared.what}`);
  }
  keep(candidates.filter(isApplication), `it belongs to ${APPLICATION.what}`);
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

function isShared(
  member: LiveProcess,
  shared: SharedProgram,
  isDetached: (member: LiveProcess) => boolean,
): boolean {
  if (!programsOf(member).some((program) => shared.program.test(program))) return false;
  const command = commandOf(member);
  return (
    command !== "" &&
    (!shared.detached || isDetached(member)) &&
    (shared.with?.test(command) ?? true) &&
    !shared.without?.test(command) &&
    !(shared.withoutVariable && variableOf(member, shared.withoutVariable))
  );
}

function isApplication({ startedBySystem = false, details }: LiveProcess): boolean {
  return startedBySystem && APPLICATION.path.test(details?.executable ?? "");
}

/** Where sessions cannot be read, the group stands in. */
export function sessionOf({ sessionId, groupId }: LiveProcess): number | undefined {
  return sessionId ?? groupId;
}

function commandOf({ details }: LiveProcess): string {
  return details?.argv?.join(" ") ?? "";
}

/** A process that forbids tracing shows no executable, and its name is cut to 15 characters. */
function programsOf({ name, details }: LiveProcess): string[] {
  if (details?.executable) return [programName(details.executable)];
  // The first argument is whatever the process wants, so it may only complete the name.
  const claimed = basename(details?.argv?.[0] ?? "");
  return (claimed.startsWith(name) ? [name, claimed] : [name]).map(programName);
}

/** `/usr/bin/screen-4.9.1` is screen, and `tmux: server` is tmux. */
function programName(executable: string): string {
  return basename(executable)
    .replace(/-[\d.]+$|: .*$/, "")
    .toLowerCase();
}
