import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createLifecycleController } from "acpx-lifecycle";
import { say, session } from "./sessions.ts";

/** Beyond the highest pid that Linux can give out. */
export const UNUSED_PID = 5_000_000;
const SEED = "old-0";

/**
 * Fills a state directory with copies of one real session, named old-0, old-1 and so on, and each
 * still storing a pid. Every `plainEvery`th is as plain ACPX leaves it, with no owner and no lease.
 */
export async function plantOldSessions(
  scene,
  count,
  { stateDir = scene.stateDir, plainEvery = 2, owner = {} } = {},
) {
  const controller = await createLifecycleController(scene.options({ stateDir }));
  await say(controller.runtime, await controller.ensureSession(session(SEED, owner)), "hello");
  await controller.shutdown();
  const [lease] = await controller.listLeases();

  const recordPath = (id) => join(stateDir, "sessions", `${encodeURIComponent(id)}.json`);
  const ownerPath = (key) =>
    join(stateDir, "owners", `${createHash("sha256").update(key).digest("hex")}.json`);
  const record = readFileSync(recordPath(SEED), "utf8")
    .replace(/\n {2}"pid": \d+,/, "")
    .replace('\n  "agent_started_at"', '\n  "pid": 0,$&');
  const ownerRecord = readFileSync(ownerPath(SEED), "utf8");

  const plantLease = (fields) => {
    const copy = { version: 1, ...lease, leaseId: randomUUID(), ...fields };
    const folder = join(stateDir, "leases", copy.endedAt ? "finished" : "");
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `${copy.leaseId}.json`), JSON.stringify(copy));
    return copy.leaseId;
  };
  for (let n = 1; n < count; n++) {
    const key = `old-${n}`;
    const text = record.replaceAll(SEED, key).replace('"pid": 0', `"pid": ${UNUSED_PID + n}`);
    writeFileSync(recordPath(key), text);
    if (n % plainEvery === 0) continue;
    const leaseId = plantLease({ sessionKey: key });
    writeFileSync(
      ownerPath(key),
      ownerRecord.replaceAll(SEED, key).replace(lease.leaseId, leaseId),
    );
  }

  return {
    recordPath,
    plantLease,
    /** Another record of plain ACPX's, with these fields changed. */
    plantRecord(id, fields) {
      const changed = { ...JSON.parse(record), acpx_record_id: id, name: id, ...fields };
      writeFileSync(recordPath(id), JSON.stringify(changed, undefined, 2));
    },
  };
}
