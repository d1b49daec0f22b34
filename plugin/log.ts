import type { LifecycleEvent } from "../controller/index.ts";
import type { Logger } from "./host.ts";

const LEVELS: Record<LifecycleEvent["type"], keyof Logger> = {
  opened: "debug",
  signalled: "debug",
  expired: "debug",
  finished: "info",
  spared: "info",
  archived: "info",
  refused: "warn",
  problem: "warn",
};

/** As JSON, since a process chooses its own name and could otherwise forge a line. */
export function logEvent(logger: Logger, { type, ...event }: LifecycleEvent): void {
  const fields = "lease" in event ? { ...event, lease: event.lease.state } : event;
  logger[LEVELS[type]](`acpx-lifecycle: ${type} ${JSON.stringify(fields)}`);
}
