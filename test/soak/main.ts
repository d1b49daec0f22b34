/** Random work and random deaths, with pids wrapping: `npm run soak -- [--seed N] [--steps N] [--sessions N]`. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { parseArgs } from "node:util";
import { withScene } from "../support/scene.ts";
import { enterPidNamespace } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { Crowd } from "./crowd.ts";
import { planSteps } from "./plan.ts";
import { MAX_FINISHED, World } from "./world.ts";

const WORKERS = 4;
const HEAP_GROWTH_LIMIT = 16 * 2 ** 20;

const option = (fallback) => ({ type: "string", default: fallback });
const { values } = parseArgs({
  options: { seed: option("1"), steps: option("2000"), sessions: option("100") },
});
const [seed, steps, sessions] = [values.seed, values.steps, values.sessions].map(Number);
assert.ok(
  [seed, steps, sessions].every((n) => Number.isInteger(n) && n > 0),
  "expected positive whole numbers",
);

enterPidNamespace();
process.env.FIXTURE_SECONDS = "7200";

await withScene(async (scene) => {
  const crowd = new Crowd(scene, 300 + sessions * 20);
  const world = await World.create(scene, sessions);
  await world.wakeAll();
  await world.closeAll();
  const before = await world.measureLastingHost();

  const plan = planSteps(seed, steps, sessions).values();
  await Promise.all(
    Array.from({ length: WORKERS }, async () => {
      for (const step of plan) await world.perform(step);
    }),
  );

  await world.wakeAll();
  await world.closeAll();
  const leases = await until("every lease is finished", async () => {
    const all = await world.leases();
    return all.every(({ endedAt }) => endedAt) && all;
  });
  const after = await world.measureLastingHost();
  const paths = readdirSync(scene.stateDir, { recursive: true });
  const isNote = (path) => leases.some(({ leaseId }) => path.startsWith(`notes/${leaseId}.`));
  const files = paths.filter((path) => !isNote(path)).length;
  const { bystanders, disturbed, wraps } = crowd.disperse();
  console.log({
    seed,
    ...world.tally,
    endings: world.endings,
    wraps,
    bystanders,
    before,
    after,
    leases: leases.length,
    files,
    notes: paths.length - files,
  });

  assert.deepEqual(await scene.survivors(), []);
  assert.deepEqual(disturbed, []);
  assert.ok(world.tally.refusedResumes > 0, "no resume ever failed");
  assert.ok(world.tally.marksOfEngines > 0, "no engine was killed in mid-turn");
  assert.ok(world.tally.marksOfHosts > 0, "no host was killed in mid-turn");
  assert.ok(wraps > 0, "pids never wrapped");
  assert.ok(after.heap - before.heap < HEAP_GROWTH_LIMIT, "the heap grew");
  assert.ok(after.descriptors <= before.descriptors + 2, "descriptors leaked");
  assert.ok(leases.length <= MAX_FINISHED * 1.5, "finished leases piled up");
  // A record, an owner and a discarded conversation for each session, the leases, and a few more.
  assert.ok(files <= sessions * 3 + leases.length + 20, "the state directory grew");
  const strays = paths.filter((path) => path.startsWith("notes/") && !isNote(path));
  assert.deepEqual(strays, [], "a note outlived its lease");
});
console.log("The soak passed.");
