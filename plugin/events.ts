import { isFailure, type LifecycleEvent } from "../leases/internal.ts";
import type { Logger, ServiceContext } from "./host.ts";
import { ADMIN_ONLY, COMMAND } from "./names.ts";

const LEVELS: Record<LifecycleEvent["type"], keyof Logger> = {
  opened: "debug",
  signalled: "debug",
  expired: "debug",
  output: "debug",
  pruned: "info",
  "jobs-stopped": "info",
  "command-stopped": "warn",
  finished: "info",
  spared: "info",
  archived: "info",
  refused: "warn",
  problem: "warn",
};

/** To the Gateway's log, and to its administrators as `plugin.acpx-lifecycle.<type>`. */
export function publishEvent(
  { logger, gatewayEvents }: ServiceContext,
  event: LifecycleEvent,
): void {
  // What an agent says is for its session's user alone.
  const shown = { ...event, text: undefined };
  const { type, ...fields } = shown;
  // As JSON, since a process chooses its own name and could otherwise forge a line.
  const json = JSON.stringify(
    "lease" in fields ? { ...fields, lease: fields.lease.state } : fields,
  );
  const advice = adviceOn(event);
  logger[advice ? "warn" : LEVELS[type]](
    `acpx-lifecycle: ${type} ${json}${advice ? ` See "${advice}".` : ""}`,
  );
  // The Gateway refuses a payload with an undefined field.
  gatewayEvents?.emit(type, JSON.parse(JSON.stringify(shown)), ADMIN_ONLY);
}

/** For an event that an operator should look into, the command to do it with. */
function adviceOn(event: LifecycleEvent): string | undefined {
  if (event.type === "refused" && event.outcome) return `${COMMAND} ps`;
  if (event.type !== "finished") return undefined;
  const { ending, lease } = event;
  // A terminal command is meant to exit, and an agent is not.
  const isCrash = ending.cause === "exited" ? !lease.role : isFailure(ending);
  return isCrash ? `${COMMAND} history ${lease.leaseId}` : undefined;
}
