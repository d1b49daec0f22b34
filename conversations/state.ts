import { join } from "node:path";
import { describeFailure, type StateDir } from "../leases/internal.ts";
import { OwnerStore } from "../owners/index.ts";
import { Records } from "./records.ts";

export const OWNERS_FOLDER = "owners";
const ONE_SHOT = ":oneshot:";

/** A state directory, with what sessions keep in it. */
export type SessionState = StateDir & { owners: OwnerStore; records: Records };

export function addSessionStores(state: StateDir, olderStateDirs: string[]): SessionState {
  const owners = new OwnerStore(join(state.path, OWNERS_FOLDER), state.files);
  return { ...state, owners, records: new Records([state.path, ...olderStateDirs], state.files) };
}

export function archiveFolders({ path }: StateDir): [all: string, discarded: string] {
  return [join(path, "archive"), join(path, "archive", "discarded")];
}

/** Makes the key of each one-shot run that plain ACPX stored lead to its newest record. */
export async function indexOneShots({ owners, records, emit }: SessionState): Promise<void> {
  try {
    const oneShots = records.listIds().filter((id) => id.includes(ONE_SHOT));
    const byKey = Map.groupBy(oneShots, (id) => id.slice(0, id.lastIndexOf(ONE_SHOT)));
    for (const [sessionKey, ids] of byKey) {
      if (owners.has(sessionKey)) continue;
      const runs = ids.flatMap((id) => records.find(id) ?? []);
      const newest = runs.sort((a, b) => a.createdAt - b.createdAt).at(-1);
      await owners.update({ sessionKey, recordId: newest?.recordId });
    }
  } catch (error) {
    const reason = `one-shot runs could not be indexed: ${describeFailure(error)}`;
    emit({ type: "problem", reason });
  }
}
