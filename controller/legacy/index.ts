/**
 * What older OpenClaw releases left behind: their instance id, and trees with no lease of ours.
 * Leased clean-up uses none of this, and the folder will be removed whole.
 */
import { errorMessage } from "../../platform/errors.ts";
import { readAllRecords, type RecordSummary } from "../acpx/records.ts";
import type { Claim } from "../cleanup/pursuit.ts";
import type { Context, State } from "../context.ts";
import { findClaims } from "./claims.ts";
import { readOldState } from "./old-state.ts";

export async function inheritInstanceId(state: State): Promise<string | undefined> {
  return state.settings.legacy ? (await readOldState(state)).instanceId : undefined;
}

/** The trees of one record, or all that can be found. Temporary: due to go after one release. */
export async function claimLegacyTrees(context: Context, only?: RecordSummary): Promise<Claim[]> {
  const isLeased = ({ sessionKey }: RecordSummary): boolean =>
    context.owners.find(sessionKey)?.leaseId !== undefined;
  if (!context.settings.legacy || (only && isLeased(only))) return [];

  try {
    const old = await readOldState(context);
    const records = only ? [only] : await readAllRecords(context);
    return await findClaims(context, old, {
      records: records.filter((record) => record.pid !== undefined && !isLeased(record)),
      leases: old.leases.filter(({ sessionKey }) => !only || sessionKey === only.sessionKey),
      isClosing: only !== undefined,
    });
  } catch (error) {
    const reason = `trees without a lease were left alone: ${errorMessage(error)}`;
    context.emit({ type: "problem", reason });
    return [];
  }
}
