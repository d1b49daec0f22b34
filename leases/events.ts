import { nameOf } from "../platform/table.ts";
import type { LiveProcess } from "../platform/types.ts";
import type { Spared } from "./proof/evidence.ts";
import type { Ending } from "./store/ending.ts";
import type { AcpxProcessLease } from "./store/lease.ts";
import type { StoppedCommand } from "./store/stopped-command.ts";

/** All that is ever reported of a process. Arguments and environments can hold secrets. */
export type ProcessSummary = { pid: number; parentPid: number; name: string };

export type SparedProcess = ProcessSummary & { reason: string };

/** What a tree belongs to. One that plain ACPX started has no lease. */
export type Subject = { leaseId?: string; sessionKey?: string };

/** `gone`: nothing to stop. `hosted`: a live host's. `left`: unverified. Neither is signalled. */
export type Outcome = "stopped" | "gone" | "hosted" | "left" | "incomplete";

export type LifecycleEvent = Subject & { reason: string } & (
    | { type: "opened"; lease: AcpxProcessLease }
    | { type: "signalled"; process: ProcessSummary; signal: NodeJS.Signals }
    | { type: "spared"; process: ProcessSummary }
    /** A wrapper, an owner, a tree, a release or a signal was not accepted. A clean-up gives its outcome. */
    | { type: "refused"; process?: ProcessSummary; outcome?: Outcome }
    | { type: "finished"; lease: AcpxProcessLease; ending: Ending }
    | { type: "expired" }
    /** A closed session was removed. */
    | { type: "pruned" }
    /** A piece of what an agent wrote between turns. No other event has anything of a conversation. */
    | { type: "output"; text: string }
    /** An idle release or an eviction has stopped these background jobs of an agent's, by name. */
    | { type: "jobs-stopped"; jobs: string[] }
    /** A limit has stopped one command, and its agent goes on. */
    | { type: "command-stopped"; command: StoppedCommand }
    | { type: "archived"; path: string }
    /** A file or an option could not be used, or a step failed, and the work went on without it. */
    | { type: "problem"; path?: string }
  );

export type Emit = (event: LifecycleEvent) => void;

/** A listener that throws or rejects must not interrupt a clean-up. */
export function createEmitter(onEvent: ((event: LifecycleEvent) => unknown) | undefined): Emit {
  return (event) => {
    new Promise((resolve) => resolve(onEvent?.(event))).catch(() => undefined);
  };
}

export function summarize(entry: LiveProcess): ProcessSummary {
  return { pid: entry.pid, parentPid: entry.parentPid, name: nameOf(entry) };
}

export function summarizeSpared({ process, reason }: Spared): SparedProcess {
  return { ...summarize(process), reason };
}

export function subjectOf({ leaseId, sessionKey }: Subject): Subject {
  return { leaseId, sessionKey };
}
