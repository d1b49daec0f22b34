import * as z from "zod";
import { describeEnding, endingSchema } from "./ending.ts";

/** These end a turn, and leave its tree. */
const CAUSES = {
  cancelled: "it was cancelled, and the agent did not answer",
  timeout: "it reached its time limit",
  stalled: "the agent was silent for too long",
};

export const interruptionSchema = z.object({
  /** In Unix milliseconds. Where the host died, this is when that was found. */
  at: z.number(),
  cause: endingSchema.shape.cause.or(z.enum(["cancelled", "stalled"])),
});

/** When and why a turn ended without its agent's answer. */
export type Interruption = z.infer<typeof interruptionSchema>;

export function describeInterruption({ cause }: Pick<Interruption, "cause">): string {
  if (cause === "cancelled" || cause === "timeout" || cause === "stalled") return CAUSES[cause];
  if (cause === "exited") return "the agent crashed";
  return describeEnding({ cause }).replace(/^its/, "the agent's").replace(/^it/, "the agent");
}
