import * as z from "zod";
import { endingSchema, type Intent } from "./ending.ts";

/** A command that was stopped by itself, for a limit or by an operator, while its tree went on. */
export type StoppedCommand = Intent & {
  /** In Unix milliseconds. */
  at: number;
  /** The command's main process. Absent if the kernel killed it before it could be seen. */
  process?: { pid: number; name: string };
};

export const stoppedCommandSchema = endingSchema.extend({
  at: z.number(),
  process: z.object({ pid: z.int32(), name: z.string() }).optional(),
}) satisfies z.ZodType<StoppedCommand>;

/** A process chooses its own name, so that is quoted. */
export function describeStoppedCommand(stop: StoppedCommand): string {
  const { process, cause, stoppedBy, reason } = stop;
  const command = process ? `${JSON.stringify(process.name)} (pid ${process.pid})` : "a process";
  const why = cause === "memory" ? "for using too much memory" : `by ${stoppedBy ?? "an operator"}`;
  return `${command} was stopped ${why}${reason ? `: ${reason}` : ""}`;
}
