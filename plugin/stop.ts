/** The Gateway method that stops sessions. */
import * as z from "zod";
import type { LifecycleOptions } from "../controller/index.ts";
import { LookupError, stopState } from "../operator/index.ts";
import type { MethodRequest } from "./host.ts";
import { INVALID, PLUGIN_ID } from "./names.ts";

const PARAMS = z.strictObject({
  targets: z.array(z.string(), "Expected a list of session keys or lease ids").min(1),
  reason: z.string().optional(),
  dryRun: z.boolean().optional(),
});

export async function stop(
  state: LifecycleOptions,
  { params, client }: MethodRequest,
): Promise<object> {
  const { data, error } = PARAMS.safeParse(params ?? {});
  if (error) throw Object.assign(new Error(z.prettifyError(error)), { code: INVALID });
  const { id = "a client", displayName = id } = client?.connect?.client ?? {};
  const stoppedBy = `${displayName.slice(0, 100)} (${PLUGIN_ID}.stop)`;
  return stopState({ ...state, ...data, stoppedBy }).catch((failure: unknown) => {
    throw failure instanceof LookupError ? Object.assign(failure, { code: INVALID }) : failure;
  });
}
