/**
 * What older OpenClaw releases left behind: their instance id, and trees with no lease of ours.
 * Temporary. Leased clean-up uses none of this, and the folder will be removed whole.
 */
import type { Target } from "../../leases/cleanup/cleanup.ts";
import type { Observer } from "../../leases/proof/observer.ts";
import type { InheritId } from "../../leases/store/instance-id.ts";
import type { StateDir } from "../../leases/store/state-dir.ts";
import { errorMessage } from "../../platform/errors.ts";
import type { Records, RecordSummary } from "../acpx/records.ts";
import type { Settings } from "../options.ts";
import type { OwnerStore } from "../sessions/owner-store.ts";
import { readOldState } from "./old-state.ts";
import { findRunningRecords } from "./running-records.ts";
import { findTargets } from "./targets.ts";

type Search = {
  /** The record that is being closed. Without one, all trees are looked for. */
  only?: RecordSummary;
  /** It may leave a note that shortens the next search. */
  mayWrite?: boolean;
};

export type Unleased = {
  inheritId: InheritId;
  findTrees(observer: Observer, search?: Search): Promise<Target[]>;
};

export function createLegacy(
  state: StateDir & { owners: OwnerStore; records: Records },
  settings: Settings,
): Unleased {
  const isUnleased = ({ pid, sessionKey }: RecordSummary): boolean =>
    pid !== undefined && state.owners.find(sessionKey)?.leaseId === undefined;

  async function findTrees(observer: Observer, search: Search = {}): Promise<Target[]> {
    const { only, mayWrite = false } = search;
    try {
      const old = await readOldState(state.files, settings);
      const records = only ? [only] : await findRunningRecords(state, observer.system, mayWrite);
      return await findTargets(observer, { store: state.leases, keep: settings.keep }, old, {
        records: records.filter(isUnleased),
        leases: old.leases.filter(({ sessionKey }) => !only || sessionKey === only.sessionKey),
        isClosing: only !== undefined,
      });
    } catch (error) {
      const reason = `trees without a lease were left alone: ${errorMessage(error)}`;
      state.emit({ type: "problem", reason });
      return [];
    }
  }

  return {
    inheritId: async () => (await readOldState(state.files, settings)).instanceId,
    findTrees,
  };
}
