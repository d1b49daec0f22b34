/** An operator's `stop --pid` and `stop --spared`, on a machine that reuses pids. */
import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  findLeasedProcesses,
  stopProcesses,
  stopSpared,
} from "../../leases/cleanup/stop-process.ts";
import { KEEP_VARIABLE } from "../../wrapper/protocol.ts";
import { histories, History } from "./history.ts";
import { ignore } from "./machine.ts";
import { UNMARKED } from "./row.ts";
import { inWorld } from "./world.ts";

const RUNS = Number(process.env.SIMULATOR_RUNS ?? 150);

async function find(world, pid) {
  await world.storeLeases();
  const all = await findLeasedProcesses(world, await world.state.leases.all());
  return all.filter(({ process }) => process.pid === pid);
}
const stop = (world, named) => stopProcesses(world, named, { cause: "stopped" });
const stopPid = async (world, { pid }) => stop(world, await find(world, pid));
const stopAllSpared = async (world) => stopSpared(world, await world.state.leases.all());
const hosted = (world) => world.launch({ host: world.spawn("host") });
const keep = (world, parent, name = "kept", traits = {}) =>
  world.daemon(name, parent, { environment: { [KEEP_VARIABLE]: "1" }, ...traits });
const takePid = (world, victim, parent = world.init) => {
  world.exit(victim);
  return world.spawn("successor", parent, { pid: victim.pid });
};

/** A lease that has finished, and has spared a daemon that carries no evidence of it. */
async function spare(world, more = ignore) {
  const { adapter, lease } = world.launch();
  const kept = keep(world, adapter, "kept", { mark: undefined });
  const other = more(adapter, kept);
  await world.reap();
  world.signals.length = 0;
  return { kept, other, lease };
}

const ROWS = {
  async "a process goes with its descendants, and its parent and sibling stay"(world) {
    const shell = world.spawn("shell", hosted(world).adapter);
    const server = world.spawn("server", shell, { onTerm: ignore });
    world.spawn("worker", server);
    world.spawn("sibling", shell);
    await stopPid(world, server);
    return ["TERM server", "TERM worker", "KILL server"];
  },
  async "a child that has lost its parent and its evidence to the stop is still killed"(world) {
    const { root, adapter } = world.launch();
    const server = world.spawn("server", adapter);
    world.spawn("worker", server, { ...UNMARKED, ownSession: true, onTerm: ignore });
    world.exit(root);
    await stopPid(world, server);
    return ["TERM server", "TERM worker", "KILL worker"];
  },
  async "a stranger's pid is not found"(world) {
    hosted(world);
    assert.deepEqual(await find(world, world.bystander.pid), []);
    return [];
  },
  async "a pid that goes to another of the session's after it was named gets nothing"(world) {
    const { adapter } = hosted(world);
    const server = world.spawn("server", adapter);
    const named = await find(world, server.pid);
    takePid(world, server, adapter);
    assert.equal((await stop(world, named))[0].outcome, "gone");
    return [];
  },
  async "a pid that goes to a stranger just before its signal gets nothing"(world) {
    const server = world.spawn("server", hosted(world).adapter);
    world.beforeDelivery = () => world.isRunning(server) && takePid(world, server);
    await stopPid(world, server);
    return [];
  },
  async "a process whose lease can no longer be proven is left, and that is said"(world) {
    const { root, adapter } = hosted(world);
    const named = await find(world, world.spawn("server", adapter).pid);
    Object.assign(root, { executable: "/bin/other", argv: ["other"] });
    assert.equal((await stop(world, named))[0].outcome, "left");
    return [];
  },
  async "a kept daemon below the process stays, unless it is named itself"(world) {
    const shell = world.spawn("shell", hosted(world).adapter);
    const kept = world.spawn("kept", shell, {
      ownSession: true,
      environment: { [KEEP_VARIABLE]: "1" },
    });
    await stopPid(world, shell);
    assert.deepEqual(world.signals, ["TERM shell"]);
    await stopPid(world, kept);
    return ["TERM shell", "TERM kept"];
  },
  async "the agent's pid stands for its tree, and a successor with that pid does not"(world) {
    const { adapter } = world.launch({ host: world.spawn("host"), adapter: { ownSession: false } });
    const shell = world.spawn("helper", adapter);
    assert.equal((await find(world, adapter.pid))[0].kind, "tree");
    assert.equal((await find(world, takePid(world, adapter, shell).pid))[0].kind, "member");
    return [];
  },
  async "what was spared is stopped with its later children, and by no reap"(world) {
    const { kept } = await spare(world);
    world.spawn("child", kept);
    await world.reap();
    assert.deepEqual(world.signals, []);
    await stopAllSpared(world);
    return ["TERM kept", "TERM child"];
  },
  async "a stranger with the pid of what was spared gets nothing"(world) {
    const { adapter } = world.launch();
    const parent = keep(world, adapter, "parent");
    const kept = world.spawn("kept", parent);
    await world.reap();
    world.signals.length = 0;
    world.exit(parent);
    const stranger = takePid(world, kept);
    assert.deepEqual([await find(world, stranger.pid), await stopAllSpared(world)], [[], []]);
    return [];
  },
  async "a running session is no part of what was spared"(world) {
    const { adapter, lease } = hosted(world);
    lease.spared = [{ pid: keep(world, adapter).pid, name: "kept" }];
    await world.storeLeases();
    await stopAllSpared(world);
    return [];
  },
  async "a spared Gateway that runs sessions stays, even if it is named"(world) {
    const { kept } = await spare(world);
    world.launch({ id: "inner", host: kept });
    await world.storeLeases();
    await stopAllSpared(world);
    assert.equal((await stopPid(world, kept))[0].outcome, "left");
    return [];
  },
};

for (const [name, run] of Object.entries(ROWS)) {
  test(name, () =>
    inWorld(async (world) => {
      const expected = await run(world);
      assert.deepEqual(world.signals, expected);
    }),
  );
}

test("whatever happens between any two steps, only what was named is signalled", async (t) => {
  const seen = { byPid: 0, spared: 0, stolenTargets: 0 };
  const property = fc.asyncProperty(histories, fc.nat(1000), ({ setup, churn }, who) =>
    inWorld(async (world) => {
      const history = new History(world);
      for (const step of [{ kind: "launch", who: 0 }, { kind: "keep", who: 2 }, ...setup])
        history.play(step);
      const leases = [...world.leases];
      const isFromLease = ({ origins }) => leases.some(({ leaseId }) => origins?.includes(leaseId));
      const moments = churn.values();
      const wrong = [];
      async function disturbed(kind, mayBeSignalled, action) {
        const meanwhile = () => moments.next().value?.forEach((step) => history.play(step));
        world.beforeListing = world.afterListing = meanwhile;
        world.beforeDelivery = ({ pid, birth }) => {
          meanwhile();
          if ((world.running.get(pid)?.birth ?? birth) !== birth) seen.stolenTargets++;
        };
        world.onSignal = (target) => (seen[kind]++, mayBeSignalled(target) || wrong.push(target));
        await action();
        world.beforeListing = world.afterListing = world.beforeDelivery = world.onSignal = ignore;
      }

      // The simulator's own record of descent, which no adoption erases.
      const chosen = history.pick(who);
      const named = (await find(world, chosen.pid)).filter(({ kind }) => kind !== "tree");
      const family = new Set(
        [...world.running.values()].filter(
          (each) => each === chosen || world.ancestorsOf(each).includes(chosen),
        ),
      );
      const { spawn } = world;
      world.spawn = (name, parent, traits) => {
        const child = spawn(name, parent, traits);
        return (family.has(parent) && family.add(child), child);
      };
      await disturbed(
        "byPid",
        (target) => family.has(target) && isFromLease(target),
        () => stop(world, named.slice(0, 1)),
      );
      await world.reap();
      await disturbed("spared", isFromLease, () => stopAllSpared(world));
      assert.deepEqual(wrong, []);
    }),
  );
  await fc.assert(property, { seed: Number(process.env.SIMULATOR_SEED ?? 20261), numRuns: RUNS });
  t.diagnostic(JSON.stringify(seen));
  for (const [what, count] of Object.entries(seen)) assert.ok(count > RUNS / 50, `too few ${what}`);
});
