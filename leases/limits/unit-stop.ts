import { findStoppingUnit } from "../../platform/linux/cgroups/index.ts";
import { intentOf, type Intent } from "../store/ending.ts";

/** The ending to record, if systemd is stopping the host's unit and not just clearing up a crash. */
export async function findUnitStop({
  isHostAlive,
}: {
  isHostAlive: boolean;
}): Promise<Intent | undefined> {
  const unit = await findStoppingUnit();
  if (!unit || !(isHostAlive || unit.wasAsked)) return undefined;
  return intentOf("shutdown", `systemd stopped ${unit.name}`);
}
