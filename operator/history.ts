import * as z from "zod";
import type { SessionState } from "../controller/stored.ts";
import {
  endOf,
  isByLimit,
  isFailure,
  isFinished,
  onlyGiven,
  parseInput,
  type AcpxProcessLease,
  type Interruption,
  type StateDir,
  type StoppedCommand,
} from "../leases/internal.ts";
import { loadPlatform } from "../platform/index.ts";
import { isIn, Names } from "./lookup.ts";
import { openAll, type OutsideOptions } from "./outside.ts";
import { lookForSpared } from "./spared.ts";

const querySchema = z.object({
  /** A name, as `inspectState` takes it. */
  target: z.string().optional(),
  /** Only those that ended at this time or later, in Unix milliseconds. */
  since: z.number().optional(),
  failed: z.boolean().optional(),
  limit: z.number().min(0).optional(),
});

export type HistoryQuery = z.input<typeof querySchema>;

export type HistoryEntry = Omit<AcpxProcessLease, "spared"> & {
  /** `hasEnded` is as of now, and is absent where that cannot be told from here. */
  spared?: { pid: number; name: string; hasEnded?: boolean }[];
  /** Set if its agent's last turn was cut off. */
  interrupted?: Interruption;
  label?: string;
  hasStderr: boolean;
  /** It can hold secrets, so it is there only where a target leads to this one lease. */
  stderr?: string;
};

export type CommandEntry = StoppedCommand & { leaseId: string; sessionKey: string };

export type History = {
  /** Finished leases, newest first. */
  leases: HistoryEntry[];
  /** How many match, with those beyond the limit. */
  total: number;
  /** Of the leases that are listed: their CPU time, the time that they ran for, and the highest of their peaks. */
  totals: { cpuMs: number; runMs: number; peakMemoryBytes: number };
  /** The commands that were stopped by themselves, newest first. Their leases may still be running. */
  stoppedCommands: CommandEntry[];
};

type Stored = { state: SessionState; lease: AcpxProcessLease };

/** Writes nothing. */
export async function readHistory(options: OutsideOptions & HistoryQuery): Promise<History> {
  const { target, since = -Infinity, failed, limit } = parseInput(querySchema, options, "options");
  const states = (await openAll(options, Object.keys(querySchema.shape))).map(({ state }) => state);
  const all: Stored[] = [];
  for (const state of states)
    all.push(...(await state.leases.all()).map((lease) => ({ state, lease })));
  const names = new Names(
    states,
    all.map(({ lease }) => lease),
  );
  const match = target === undefined ? undefined : await names.findSome(target);
  const named = all.filter(({ lease }) => !match || isIn(match, lease));

  const matches = named
    .filter(
      ({ lease }) => isFinished(lease) && endOf(lease) >= since && (!failed || hasFailed(lease)),
    )
    .sort((a, b) => endOf(b.lease) - endOf(a.lease));
  const leases = await describe(matches.slice(0, limit), target !== undefined);
  const stoppedCommands = named
    .flatMap(commandsOf)
    .filter((command) => command.at >= since && (!failed || isByLimit(command)))
    .sort((a, b) => b.at - a.at)
    .slice(0, limit);
  return { leases, total: matches.length, totals: totalsOf(leases), stoppedCommands };
}

async function describe(shown: Stored[], isNamed: boolean): Promise<HistoryEntry[]> {
  const hasEnded = await lookForSpared(
    await loadPlatform(),
    shown.map(({ lease }) => lease),
  );
  return shown.map(({ state, lease }) => ({
    ...lease,
    ...(lease.spared && {
      spared: lease.spared.map((each) => ({ ...each, hasEnded: hasEnded(lease, each.pid) })),
    }),
    ...interruptionOf(state, lease),
    ...onlyGiven({ label: state.owners.find(lease.sessionKey)?.label }),
    hasStderr: state.notes.has(lease.leaseId, "stderr"),
    ...(isNamed &&
      shown.length === 1 && { stderr: state.notes.read(lease.leaseId, "stderr")?.text }),
  }));
}

function commandsOf({ state: { notes }, lease: { leaseId, sessionKey } }: Stored): CommandEntry[] {
  const note = notes.read(leaseId, "commands");
  return note?.stops.map((stop) => ({ leaseId, sessionKey, ...stop })) ?? [];
}

function totalsOf(leases: HistoryEntry[]): History["totals"] {
  const totals = { cpuMs: 0, runMs: 0, peakMemoryBytes: 0 };
  for (const lease of leases) {
    totals.cpuMs += lease.ending?.cpuMs ?? 0;
    totals.runMs += endOf(lease) - lease.startedAt;
    totals.peakMemoryBytes = Math.max(totals.peakMemoryBytes, lease.ending?.peakMemoryBytes ?? 0);
  }
  return totals;
}

/** A host that was killed could note only that the turn had begun. */
function interruptionOf(
  { notes }: StateDir,
  lease: AcpxProcessLease,
): Pick<HistoryEntry, "interrupted"> {
  const turn = notes.read(lease.leaseId, "turn");
  const cause = lease.ending?.cause ?? "host-died";
  return turn ? { interrupted: turn.interrupted ?? { at: endOf(lease), cause } } : {};
}

/** It is everyday work for an agent to run a command that fails. */
function hasFailed({ ending, role, state }: AcpxProcessLease): boolean {
  if (!ending) return state === "lost";
  return (isFailure(ending) || isByLimit(ending)) && !(role && ending.cause === "exited");
}
