import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session, statesOf } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { foreignLease, plantLease, write } from "../controller/state-files.ts";

const read = (path) => readFileSync(path, "utf8");
const problemsOf = ({ events }) => events.filter(({ type }) => type === "problem");
const pathsUnder = (folder) =>
  readdirSync(folder, { recursive: true }).map((name) => join(folder, name));

/** Ways to spoil any file of ours, given what a sound one holds. */
const DAMAGE = {
  empty: () => "",
  truncated: (sound) => JSON.stringify(sound).slice(0, -5),
  oversized: (sound) => JSON.stringify({ ...sound, padding: "x".repeat(70_000) }),
  newer: (sound) => JSON.stringify({ ...sound, version: 2 }),
  unversioned: (sound) => JSON.stringify({ ...sound, version: undefined }),
  null: () => "null",
};

function assertReportedOnceAndKept(scene, planted: Map<string, string>) {
  const reported = problemsOf(scene).map(({ path }) => path);
  assert.deepEqual(reported.sort(), [...planted.keys()].sort());
  for (const [path, text] of planted) assert.equal(read(path), text);
}

test("unusable leases are reported once and kept, and block nothing", async (t) => {
  const scene = createScene(t);
  const changed = (fields) => (sound) => JSON.stringify({ ...sound, ...fields });
  const damage = {
    ...DAMAGE,
    init: changed({ rootPid: 1 }),
    negative: changed({ rootPid: -5 }),
    fractional: changed({ rootPid: 2.5 }),
    overflowing: changed({ rootPid: 2 ** 32 + 1 }),
    group: changed({ processGroupId: 0 }),
    birth: changed({ rootBirth: "yesterday" }),
    hostless: changed({ host: undefined }),
    misnamed: changed({ leaseId: "another" }),
    escaping: changed({ leaseId: "../../instance" }),
  };
  const planted = new Map();
  for (const [leaseId, spoil] of Object.entries(damage)) {
    const text = spoil(foreignLease(scene.stateDir, { leaseId, startedAt: 0 }));
    for (const folder of ["leases", "leases/finished"]) {
      planted.set(write(join(scene.stateDir, folder, `${leaseId}.json`), text), text);
    }
  }

  const controller = await scene.controller();
  assert.deepEqual(await controller.reapStartupOrphans(), { trees: [] });
  const handle = await controller.ensureSession(session());
  assert.equal(await say(controller.runtime, handle, "hello"), "hello;");
  await controller.closeSession({ handle });

  assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
  assertReportedOnceAndKept(scene, planted);
  const newer = problemsOf(scene).find(({ path }) => path.endsWith("newer.json"));
  assert.match(newer.reason, /a newer acpx-lifecycle may be needed/);
});

test("a folder with a lease's name is reported, and blocks nothing", async (t) => {
  const scene = createScene(t);
  mkdirSync(join(scene.stateDir, "leases", "folder.json"), { recursive: true });
  plantLease(scene.stateDir, { leaseId: "sound" });

  assert.deepEqual(statesOf(await (await scene.controller()).listLeases()), ["open"]);
  assert.match(problemsOf(scene)[0].reason, /not a regular file/);
});

test("unusable owner records are reported once and kept, and their sessions work", async (t) => {
  const scene = createScene(t);
  const controller = await scene.controller();
  const planted = new Map();
  for (const [sessionKey, spoil] of Object.entries(DAMAGE)) {
    const name = `${createHash("sha256").update(sessionKey).digest("hex")}.json`;
    const text = spoil({ version: 1, sessionKey });
    planted.set(write(join(scene.stateDir, "owners", name), text), text);

    const handle = await controller.ensureSession(session(sessionKey));
    assert.equal(await say(controller.runtime, handle, "hello"), "hello;");
    await controller.closeSession({ handle });
  }

  assert.equal((await controller.listSessions()).length, planted.size);
  assert.deepEqual(await scene.survivors(), []);
  assertReportedOnceAndKept(scene, planted);
});

test("a lease too large to be read back is refused, and nothing is started", async (t) => {
  const scene = createScene(t);
  const controller = await scene.controller({ keep: ["x".repeat(70_000)] });

  await assert.rejects(controller.ensureSession(session()), /could not be read back/);
  assert.deepEqual([await controller.listLeases(), await scene.survivors()], [[], []]);
});

describe("the instance id", () => {
  const idOf = async (scene) => (await scene.controller()).gatewayInstanceId;
  const unprintable = () => JSON.stringify({ version: 1, gatewayInstanceId: "a\0b" });

  for (const [name, spoil] of Object.entries({ unprintable, ...DAMAGE })) {
    test(`gets a lasting successor if its file is ${name}`, async (t) => {
      const scene = createScene(t);
      const text = spoil({ version: 1, gatewayInstanceId: "spoilt" });
      const path = write(join(scene.stateDir, "instance.json"), text);

      const id = await idOf(scene);
      assert.notEqual(id, "spoilt");
      assertReportedOnceAndKept(scene, new Map([[path, text]]));
      rmSync(path);
      assert.equal(await idOf(scene), id);
    });
  }

  test("is recovered from the leases that were issued here", async (t) => {
    const scene = createScene(t);
    plantLease(scene.stateDir, { leaseId: "a", gatewayInstanceId: "ours", startedAt: 1 });
    plantLease(scene.stateDir, { leaseId: "b", wrapperRoot: "/elsewhere", startedAt: 2 });
    assert.equal(await idOf(scene), "ours");
  });

  test("is agreed on by processes that start at once", async (t) => {
    const scene = createScene(t);
    const racers = Array.from({ length: 4 }, () => fork(fixture("claim-id.mjs"), { execArgv: [] }));
    scene.defer(() => racers.forEach((racer) => racer.kill()));
    const answers = () =>
      Promise.all(racers.map(async (racer) => (await once(racer, "message"))[0]));
    await answers();

    for (let round = 0; round < 20; round++) {
      const stateDir = join(scene.folder, `round-${round}`);
      const files = round % 2 ? ["instance.2.json", "instance.json"] : ["instance.json"];
      if (round % 2) write(join(stateDir, "instance.json"), "damaged");
      for (const racer of racers) racer.send(stateDir);

      const ids = new Set(await answers());
      assert.deepEqual([...ids], [JSON.parse(read(join(stateDir, files[0]))).gatewayInstanceId]);
      assert.deepEqual(readdirSync(stateDir).sort(), files);
    }
  });

  test("is agreed on by whole hosts that start at once", async (t) => {
    const scene = createScene(t);
    const hosts = await Promise.all([scene.host(), scene.host()]);
    await Promise.all(hosts.map((host, index) => host.call("ensureSession", session(`s${index}`))));

    const ids = (await hosts[0].call("listLeases")).map((lease) => lease.gatewayInstanceId);
    const id = await idOf(scene);
    assert.deepEqual(ids, [id, id]);
    await Promise.all(hosts.map((host) => host.call("shutdown")));
  });
});

test("what a busy controller stores", async (t) => {
  const scene = createScene(t);
  const agents = { mock: scene.agent("--ignore-eof", "--ignore-term", "--token=hunter2") };
  const controller = await scene.controller({ agents, eofGraceMs: 0 });
  const handle = await controller.ensureSession(session());
  await say(controller.runtime, handle, "hello");
  await controller.closeSession({ handle, discardPersistentState: true });
  await controller.ensureSession(session());

  const paths = [scene.stateDir, ...pathsUnder(scene.stateDir)];
  const ours = paths.filter((path) => /(instance|(leases|owners).+)\.json$/.test(path));
  assert.equal(ours.length, 4, "an instance id, an owner, a closed lease and an open one");

  await t.test("is private to the user", UNIX, () => {
    assert.ok(paths.some((path) => path.includes("archive")));
    assert.deepEqual(
      paths.filter((path) => statSync(path).mode & 0o077),
      [],
    );
  });
  await t.test("has a version", () => {
    for (const path of ours) assert.equal(JSON.parse(read(path)).version, 1, path);
  });
  await t.test("holds no argument, and neither does any event or report", async () => {
    const tree = await controller.verifyOwnedTree((await controller.listLeases()).at(-1));
    assert.ok(tree && scene.events.some(({ type }) => type === "signalled"));
    assert.doesNotMatch(JSON.stringify([ours.map(read), scene.events, tree]), /hunter2/);
  });
});
