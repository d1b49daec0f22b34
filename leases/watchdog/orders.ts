import type { GracePeriods } from "../../wrapper/channel.ts";

export const ORDERS_VARIABLE = "ACPX_REAPER_ORDERS";

/** What a reaper is told, as JSON. It is of the same build as the host that tells it. */
export type Orders = { stateDir: string; controllerId: string; periods: GracePeriods };
