import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadPlatform } from "../../platform/index.ts";
import { sendSignal } from "../../platform/signal.ts";
import { openGateway } from "./gateway.ts";
import { assertAllDie, assertAllLive, fixture, openScene } from "./scene.ts";

const platform = await loadPlatform();
const earlier = (birth) => String(BigInt(birth) - 1n);

test("a process is terminated only under its own birth", async (t) => {
  const scene = await openScene(t);
  const before = Date.now();
  const target = await scene.startBystander();
  const seenIn = await platform.list();
  const proven = seenIn.at(target.pid);
  assert.ok(Math.abs(platform.timeOf(proven.birth) - before) < 600_000);
  assert.ok((await platform.usage([proven])).get(target.pid).residentBytes > 1_000_000);

  const predecessor = { ...proven, birth: earlier(proven.birth) };
  assert.equal(await sendSignal(platform, { process: predecessor, seenIn }, "SIGKILL"), "gone");
  await assertAllLive([target]);
  assert.equal(await sendSignal(platform, { process: proven, seenIn }, "SIGKILL"), "sent");
  await assertAllDie([target]);
});

test("memory and CPU time are measured, and only under a process's own birth", async (t) => {
  const scene = await openScene(t);
  const [idle, self] = [await scene.startBystander(), await platform.find(process.pid)];
  const before = (await platform.usage([self])).get(self.pid);
  const ballast = Buffer.alloc(200_000_000, 1);
  const { birth } = await platform.find(idle.pid);
  const usage = await platform.usage([self, { pid: idle.pid, birth: earlier(birth) }]);

  assert.deepEqual([...usage.keys()], [self.pid]);
  const { memoryBytes, residentBytes, cpuMs } = usage.get(self.pid);
  for (const grown of [memoryBytes - before.memoryBytes, residentBytes - before.residentBytes]) {
    assert.ok(grown > ballast.length * 0.75 && grown < ballast.length * 2, `grew by ${grown}`);
  }
  const { user, system } = process.cpuUsage();
  assert.ok(cpuMs > 0 && cpuMs <= (user + system) / 1000 + 100, `${cpuMs} ms`);
});

test("a command line and an environment are read as they were given", async (t) => {
  const scene = await openScene(t);
  const argv = [...fixture("idler.mjs"), "idler", 'a "b" c\\', "", "é&%"];
  scene.start(argv, { env: { MARK: "a=é" } });
  const { pid } = await scene.meet("idler");
  const { details } = (await platform.list({ detailsSince: (await platform.find(pid)).birth })).at(
    pid,
  );
  assert.deepEqual(details.argv, argv);
  assert.ok(details.environment.includes("MARK=a=é"));
  assert.match(details.executable, /\\node\.exe$/i);
});

const STALE_LEASES = [
  { root: "a stranger's reused pid", of: "stranger", sameBirth: false, outcome: "gone" },
  {
    root: "a pid reused by another Gateway's wrapper",
    of: "foreign",
    sameBirth: false,
    outcome: "gone",
  },
  { root: "the pid of the new host", of: "host", sameBirth: false, outcome: "gone" },
  { root: "a stranger, birth and all", of: "stranger", sameBirth: true, outcome: "left" },
  {
    root: "another Gateway's wrapper, birth and all",
    of: "foreign",
    sameBirth: true,
    outcome: "left",
  },
  {
    root: "another session's wrapper, birth and all",
    of: "sibling",
    sameBirth: true,
    outcome: "left",
  },
];

test("a stale lease gets nothing signalled", async (t) => {
  const scene = await openScene(t);
  const stranger = await scene.startBystander();
  const ours = await openGateway(scene);
  const theirs = await openGateway(scene, { stateDir: join(scene.folder, "theirs") });
  const [, theirHandle] = [await ours.open(), await theirs.open()];
  const everyone = [stranger, ...(await scene.meetTree()), ...(await scene.meetTree())];
  const [[lease], [foreign]] = [
    await ours.controller.listLeases(),
    await theirs.controller.listLeases(),
  ];
  const pids = {
    stranger: stranger.pid,
    foreign: foreign.rootPid,
    sibling: lease.rootPid,
    host: process.pid,
  };
  const host = { ...lease.host, birth: earlier(lease.host.birth) };
  const ofDeadHost = { ...lease, version: 1, host, controllerId: "an earlier one" };

  for (const [index, { root, of, sameBirth, outcome }] of STALE_LEASES.entries()) {
    await t.test(`whose root is ${root}`, async () => {
      const { pid: rootPid, birth } = await platform.find(pids[of]);
      const rootBirth = sameBirth ? birth : earlier(birth);
      const stale = { ...ofDeadHost, leaseId: `stale-${index}`, rootPid, rootBirth };
      writeFileSync(join(ours.stateDir, "leases", `${stale.leaseId}.json`), JSON.stringify(stale));

      const { trees } = await ours.controller.reapStartupOrphans();
      assert.equal(trees.find(({ leaseId }) => leaseId === stale.leaseId).outcome, outcome);
      assert.deepEqual(ours.signals(), []);
      await assertAllLive(everyone);
    });
  }
  assert.equal((await theirs.ask(theirHandle, "still here")).reply, "echo: still here");
});

test("an older process that names a reused pid as its parent is not adopted", async (t) => {
  const scene = await openScene(t);
  const orphans = [];
  while (orphans.length < 6) {
    const { exited } = scene.start([...fixture("parent.mjs"), ...fixture("idler.mjs"), "orphan"]);
    const parent = await scene.meet("parent");
    orphans.push(await scene.meet("orphan"));
    parent.exit(0);
    await exited;
  }

  // Windows cannot be told which pid to give out, so idle shells are started until one gets it.
  for (const deadline = performance.now() + 120_000; performance.now() < deadline;) {
    const heir = spawn(process.env.ComSpec, ["/d"], { stdio: ["pipe", "ignore", "ignore"] });
    const orphan = orphans.find(({ parentPid }) => parentPid === heir.pid);
    const table = orphan && (await platform.list());
    heir.kill();
    await once(heir, "exit");
    if (!orphan) continue;
    assert.ok(table.at(heir.pid) && table.at(orphan.pid));
    assert.ok(!table.withDescendants([table.at(heir.pid)]).has(table.at(orphan.pid)));
    return;
  }
  t.skip("Windows reused none of the dead parents' pids in two minutes");
});
