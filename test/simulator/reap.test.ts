import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { verifyOwnedTree } from "../../leases/proof/owned-tree.ts";
import { ignore } from "./machine.ts";
import type { Row } from "./row.ts";
import { EVIDENCE } from "./rows/evidence.ts";
import { OVERKILL } from "./rows/overkill.ts";
import { PIDS } from "./rows/pids.ts";
import { TREES } from "./rows/trees.ts";
import { inWorld, type World } from "./world.ts";

const namesOf = (processes: { name: string }[]) => processes.map(({ name }) => name);

async function check(row: Row, world: World) {
  row.arrange(world);
  const [report] = await world.reap();

  assert.deepEqual(world.signals, row.signals);
  const states = typeof row.state === "string" ? { lease: row.state } : row.state;
  assert.deepEqual(await world.states(), states);
  assert.deepEqual(namesOf(report.spared).sort(), row.spared ?? []);
  assert.deepEqual(namesOf(report.survivors), row.survivors ?? []);
  if (row.outcome) assert.equal(report.outcome, row.outcome);
  if (row.reason) assert.match(report.reason, row.reason);
}

for (const [kind, rows] of Object.entries({ OVERKILL, EVIDENCE, PIDS, TREES })) {
  describe(kind.toLowerCase(), () => {
    for (const row of rows) test(row.name, () => inWorld((world) => check(row, world)));
  });
}

describe("asking the wrappers first", () => {
  const THROUGH_WRAPPERS = { asksWrappers: true };
  const targetsOf = (signals) => new Set(signals.map((signal) => signal.slice(5)));

  for (const row of [...OVERKILL, ...EVIDENCE, ...PIDS, ...TREES]) {
    test(`signals no other process: ${row.name}`, (t) =>
      inWorld(async (world) => {
        row.arrange(world);
        if (world.beforeListing !== ignore || world.afterListing !== ignore) {
          return t.skip("what it does at the nth listing would happen at another step");
        }
        await world.reap(THROUGH_WRAPPERS);
        assert.deepEqual([...targetsOf(world.signals).difference(targetsOf(row.signals))], []);
        assert.equal(world.signals.length > 0, row.signals.length > 0);
      }));
  }

  test("leaves the rest to a wrapper that tears its tree down", () =>
    inWorld(async (world) => {
      const { root, adapter } = world.launch({ root: { stopped: true } });
      root.onTerm = () => world.exit(adapter, root);
      await world.reap(THROUGH_WRAPPERS);

      assert.deepEqual(world.signals, ["TERM root", "CONT root"]);
      assert.deepEqual(await world.states(), { lease: "closed" });
    }));

  test("gives the tree of one that has hung a SIGTERM and a grace period of its own", () =>
    inWorld(async (world) => {
      world.launch({ root: { onTerm: ignore } });
      await world.reap(THROUGH_WRAPPERS);
      assert.deepEqual(world.signals, ["TERM root", "TERM adapter", "KILL root"]);
    }));

  test("gives no second SIGTERM to the tree of one that hung after its first", () =>
    inWorld(async (world) => {
      const { root, adapter } = world.launch();
      root.onTerm = () => world.state.notes.write("lease", "signalled", { processes: [adapter] });
      await world.reap(THROUGH_WRAPPERS);
      assert.deepEqual(world.signals, ["TERM root", "KILL adapter", "KILL root"]);
    }));
});

test("two reaps at once both end, and the lease is closed", () =>
  inWorld(async (world) => {
    world.exit(world.launch({ adapter: { onTerm: ignore } }).root);
    await world.storeLeases();
    await Promise.all([world.reap(), world.reap()]);

    // The slower one sends a SIGTERM of its own, unless the tree has gone by then.
    assert.match(world.signals.join(), /^(TERM adapter,){1,2}KILL adapter$/);
    assert.deepEqual(await world.states(), { lease: "closed" });
  }));

describe("store", () => {
  const stored = (fields: object) => JSON.stringify({ version: 1, ...fields });
  const DAMAGE = [
    { name: "is truncated", text: (lease) => stored(lease).slice(0, 100) },
    { name: "is of a newer version", text: (lease) => stored({ ...lease, version: 2 }) },
    { name: "has pid 1", text: (lease) => stored({ ...lease, rootPid: 1 }) },
    { name: "has a negative pid", text: (lease) => stored({ ...lease, rootPid: -lease.rootPid }) },
    { name: "has group 1", text: (lease) => stored({ ...lease, processGroupId: 1 }) },
  ];
  for (const { name, text } of DAMAGE) {
    test(`a lease file that ${name} is reported, kept and never acted on`, () =>
      inWorld(async (world) => {
        const content = text(world.launch({ id: "bad", stored: false }).lease);
        const path = world.plant("bad.json", content);
        world.launch();
        await world.reap();

        assert.deepEqual(world.signals, ["TERM root", "TERM adapter"]);
        assert.deepEqual(await world.states(), { lease: "closed" });
        assert.equal(readFileSync(path, "utf8"), content);
        const problems = world.events.filter(({ type }) => type === "problem");
        assert.deepEqual(
          problems.map((event) => event.path),
          [path],
        );
      }));
  }

  test("a lease that cannot be written does not keep its tree alive", () =>
    inWorld(async (world) => {
      world.launch();
      world.plant("finished", "a file where the folder should be");
      await world.reap();

      assert.deepEqual(world.signals, ["TERM root", "TERM adapter"]);
      assert.equal((await world.state.leases.unfinished())[0].state, "closing");
      assert.match(world.events.at(-1).reason, /could not be marked closed/);
    }));
});

test("a dry run reports the tree, and neither signals nor writes", () =>
  inWorld(async (world) => {
    world.daemon("tmux", world.launch().adapter);
    world.launch({ id: "old", gatewayInstanceId: "other" }).lease.startedAt = 0;
    const [report] = await world.reap({ dryRun: true });

    assert.deepEqual(namesOf(report.stopped), ["adapter", "root"]);
    assert.deepEqual(namesOf(report.spared), ["tmux"]);
    assert.deepEqual([world.signals, world.events], [[], []]);
    assert.deepEqual(await world.states(), { lease: "open", old: "open" });
  }));

test("a lease is closing before its first signal, and each signal is reported once", () =>
  inWorld(async (world) => {
    world.launch({ adapter: { onTerm: ignore } });
    const states = new Set();
    const path = `${world.state.leases.folder}/lease.json`;
    world.onSignal = () => states.add(JSON.parse(readFileSync(path, "utf8")).state);
    await world.reap();

    assert.deepEqual([...states], ["closing"]);
    assert.deepEqual(
      world.events.map((event) => event.signal ?? event.type),
      ["SIGTERM", "SIGTERM", "SIGKILL", "finished"],
    );
  }));

test("a lease that waited out a failed listing is reaped at the next try, however old it is", () =>
  inWorld(async (world) => {
    world.launch().lease.startedAt = 0;
    world.self.hidden = true;
    await world.reap();
    world.self.hidden = false;
    await world.reap();

    assert.deepEqual(world.signals, ["TERM root", "TERM adapter"]);
    assert.deepEqual(await world.states(), { lease: "closed" });
  }));

test("verifyOwnedTree gives the proven tree or null, and signals nothing", () =>
  inWorld(async (world) => {
    const { lease } = world.launch({ host: world.self });
    const verify = (changes = {}) => verifyOwnedTree(world.observer, { ...lease, ...changes });

    assert.deepEqual(namesOf((await verify()).processes), ["adapter", "root"]);
    assert.equal(await verify({ gatewayInstanceId: "other" }), null);
    assert.equal(await verify({ rootPid: -1, rootBirth: undefined }), null);
    world.self.hidden = true;
    assert.equal(await verify(), null);
    assert.deepEqual(world.signals, []);
  }));
