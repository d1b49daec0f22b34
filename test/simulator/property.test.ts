import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { histories, History } from "./history.ts";
import type { Simulated } from "./machine.ts";
import { inWorld, type World } from "./world.ts";

const SEED = Number(process.env.SIMULATOR_SEED ?? 20261);
const RUNS = Number(process.env.SIMULATOR_RUNS ?? 200);
const PLAIN_LAUNCH = { kind: "launch", who: 0, ignoresTerm: true };

/** Why a signal would be wrong, by the simulator's own record of who started what. */
function objection(target: Simulated, world: World, history: History, leases) {
  const owners = leases.filter(({ leaseId }) => target.origins?.includes(leaseId));
  const isHosted = ({ host }) => world.running.get(host.pid)?.birth === host.birth;
  if (owners.length === 0) return "no stored lease started it";
  if (owners.every(isHosted)) return "its host is alive";
  if ([world.self, ...world.ancestorsOf(world.self)].includes(target)) return "it runs the reap";

  const lineage = [target, ...world.ancestorsOf(target)];
  const line = lineage.slice(
    0,
    lineage.findIndex((e) => e.isSubreaper || e === world.init),
  );
  if (line.includes(world.self)) return "the reaping process started it";
  if (line.some((entry) => history.protectedTops.has(entry))) return "it is meant to live";
}

test("whatever happens between any two steps, nothing outside a lease is signalled", async (t) => {
  const seen = { TERM: 0, KILL: 0, rootless: 0, spared: 0, impostors: 0, stolenTargets: 0 };

  const property = fc.asyncProperty(
    histories,
    fc.boolean(),
    ({ setup, reaperParent, churn }, asksWrappers) =>
      inWorld(async (world) => {
        const history = new History(world);
        for (const step of [PLAIN_LAUNCH, ...setup]) history.play(step);
        if (reaperParent !== null) world.self = world.spawn("reaper", history.pick(reaperParent));

        const leases = [...world.leases];
        const wrong: string[] = [];
        const moments = churn.values();
        const meanwhile = () => moments.next().value?.forEach((step) => history.play(step));
        world.beforeListing = world.afterListing = meanwhile;
        world.beforeDelivery = ({ pid, birth }) => {
          meanwhile();
          if ((world.running.get(pid)?.birth ?? birth) !== birth) seen.stolenTargets++;
        };
        world.onSignal = (target, signal) => {
          seen[signal.slice(3)]++;
          const why = objection(target, world, history, leases);
          if (why) wrong.push(`${signal} to ${target.name} ${target.pid}, although ${why}`);
        };
        const isImpostor = ({ pid, origins }) =>
          leases.some(
            (l) => !origins?.includes(l.leaseId) && [l.rootPid, l.adapterPid].includes(pid),
          );
        seen.impostors += history.successors.filter(isImpostor).length;

        const reports = await world.reap({ asksWrappers });
        assert.deepEqual(wrong, []);
        seen.rootless += reports.filter(({ reason }) => reason.includes("wrapper died")).length;
        seen.spared += reports.flatMap(({ spared }) => spared).length;
      }),
  );
  await fc.assert(property, { seed: SEED, numRuns: RUNS });

  // A reap that signalled nothing, or met no danger, would pass too.
  t.diagnostic(JSON.stringify(seen));
  for (const [what, count] of Object.entries(seen)) assert.ok(count > RUNS / 20, `too few ${what}`);
});
