import type { TreeReport } from "../../leases/cleanup/cleanup.ts";
import type { LeaseState } from "../../leases/store/lease.ts";
import type { World } from "./world.ts";

/** One start-up reap. */
export type Row = {
  name: string;
  arrange(world: World): unknown;
  /** Every signal, in order. */
  signals: string[];
  /** By lease id. A bare state is that of the only lease. */
  state: LeaseState | Record<string, LeaseState>;
  /** What the first lease's report says. */
  outcome?: TreeReport["outcome"];
  reason?: RegExp;
  spared?: string[];
  survivors?: string[];
};

/** Evidence that a process has shed. */
export const UNMARKED = { environment: {}, mark: undefined };

export function times(count: number, ...signals: string[]) {
  return Array.from({ length: count }, () => signals).flat();
}
