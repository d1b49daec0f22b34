import { z } from "zod";
import type { LifecycleOptions } from "../controller/stored.ts";
import {
  endOf,
  isFailure,
  isFinished,
  parseInput,
  type AcpxProcessLease,
  type Interruption,
  type StateDir,
} from "../leases/internal.ts";
import { lookUp } from "./lookup.ts";
import { lookForSpared } from "./spared.ts";
import { openFromOutside } from "./state.ts";

const querySchema = z.object({
  /** A session's key, or the unique start of a lease's id. */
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
  hasStderr: boolean;
  /** It can hold secrets, so it is there only where a target leads to this one lease. */
  stderr?: string;
};

/** Finished leases, newest first. `total` counts those beyond the limit too. Writes nothing. */
export async function readHistory(
  options: LifecycleOptions & HistoryQuery,
): Promise<{ leases: HistoryEntry[]; total: number }> {
  const { target, since = -Infinity, failed, limit } = parseInput(querySchema, options, "options");
  const { state, observer } = await openFromOutside(options, Object.keys(querySchema.shape));
  const all = await state.leases.all();
  const matches = (target === undefined ? all : lookUp(state, all, target))
    .filter((lease) => isFinished(lease) && endOf(lease) >= since && (!failed || hasFailed(lease)))
    .sort((a, b) => endOf(b) - endOf(a));

  const shown = matches.slice(0, limit);
  const isOne = target !== undefined && shown.length === 1;
  const hasEnded = await lookForSpared(observer.system, shown);
  const leases = shown.map((lease) => ({
    ...lease,
    ...(lease.spared && {
      spared: lease.spared.map((each) => ({ ...each, hasEnded: hasEnded(lease, each.pid) })),
    }),
    ...interruptionOf(state, lease),
    hasStderr: state.notes.has(lease.leaseId, "stderr"),
    ...(isOne && { stderr: state.notes.read(lease.leaseId, "stderr")?.text }),
  }));
  return { leases, total: matches.length };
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
  return isFailure(ending) && !(role && ending.cause === "exited");
}
