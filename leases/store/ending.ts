import * as z from "zod";
import type { Cost } from "../../platform/types.ts";

const CAUSES = {
  closed: "it was closed",
  exited: "it ended by itself",
  "failed-to-start": "it did not start",
  "wrapper-died": "its wrapper died",
  "host-died": "its host died",
  shutdown: "its host shut down",
  stopped: "it was stopped",
  idle: "it was released for being idle",
  evicted: "it was released to make room for another session",
  memory: "it was stopped for using too much memory",
  timeout: "it was stopped at its time limit",
};
const MAX_REASON_CHARS = 1000;

/** How a tree ended. */
export type Ending = {
  cause: keyof typeof CAUSES;
  /** The words of whoever ended it. */
  reason?: string;
  /** Who asked, where the cause is `stopped`. */
  stoppedBy?: string;
  /** The command's, where known. */
  exitCode?: number;
  signal?: string;
  /** The most that it was seen to use, where it was measured. */
  peakMemoryBytes?: number;
  /** The CPU time of all its processes, where it was measured. */
  cpuMs?: number;
};

/** Why a tree is to end. */
export type Intent = Pick<Ending, "cause" | "reason" | "stoppedBy">;

export const costSchema = z.object({
  cpuMs: z.number().optional(),
  peakMemoryBytes: z.number().optional(),
});

export const endingSchema = z.object({
  cause: z.enum(Object.keys(CAUSES) as Ending["cause"][]),
  reason: z.string().optional(),
  stoppedBy: z.string().optional(),
  exitCode: z.number().optional(),
  signal: z.string().optional(),
  ...costSchema.shape,
}) satisfies z.ZodType<Ending>;

/** Cuts a caller's words to what a lease has room for. */
export function intentOf(cause: Ending["cause"], reason?: unknown): Intent {
  const hasWords = typeof reason === "string" && reason !== "";
  return { cause, ...(hasWords && { reason: reason.slice(0, MAX_REASON_CHARS) }) };
}

/** Each measure can miss something and none counts too much, so the highest is the best. */
export function highestOf(...measures: (Cost | undefined)[]): Cost {
  const highest = (field: keyof Cost): number =>
    Math.ceil(measures.reduce((most, each) => Math.max(most, each?.[field] ?? 0), 0));
  const [cpuMs, peakMemoryBytes] = [highest("cpuMs"), highest("peakMemoryBytes")];
  return { ...(peakMemoryBytes > 0 && { peakMemoryBytes }), ...(cpuMs > 0 && { cpuMs }) };
}

/** Nobody asked for this ending, and it was not a clean exit. */
export function isFailure({ cause, exitCode }: Ending): boolean {
  if (cause === "exited") return exitCode !== 0;
  return ["failed-to-start", "wrapper-died", "host-died", "memory", "timeout"].includes(cause);
}

export function isByLimit({ cause, stoppedBy }: Intent): boolean {
  return cause === "memory" || cause === "timeout" || stoppedBy === "maxProcesses";
}

export function describeEnding(ending: Ending): string {
  const { cause, reason, stoppedBy } = ending;
  const what = (cause === "exited" && describeStatus(ending)) || CAUSES[cause];
  return `${what}${stoppedBy ? ` by ${stoppedBy}` : ""}${reason ? `: ${reason}` : ""}`;
}

export function describeStatus({ exitCode, signal }: Partial<Ending>): string | undefined {
  if (signal !== undefined) return `it was killed by ${signal}`;
  return exitCode === undefined ? undefined : `it exited with code ${exitCode}`;
}
