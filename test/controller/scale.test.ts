/** What is read must not grow with a state directory's age. These count reads; the benchmark times them. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { mock, test } from "node:test";
import { inspectState, reapState, stopState } from "acpx-lifecycle";
import { execa } from "execa";
import { killBoth } from "../support/host.ts";
import { plantOldSessions } from "../support/old-sessions.ts";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";
import { createPlainState, KEY } from "./plain-state.ts";

const MANY = 1500;
const outcomesOf = ({ trees }) => trees.map(({ outcome }) => outcome);

/** The files that the action touches below a folder, the folders that it lists whole, and its bytes. */
async function watchReads(folder, action) {
  const spies = Object.fromEntries(
    ["statSync", "openSync", "readFileSync", "readdirSync", "readSync"].map((name) => [
      name,
      mock.method(fs, name),
    ]),
  );
  syncBuiltinESMExports();
  try {
    const result = await action();
    const callsOf = (...names) => names.flatMap((name) => spies[name].mock.calls);
    const isBelow = ({ arguments: [path] }) => String(path).startsWith(folder);
    const total = (calls) =>
      calls.reduce((sum, call) => sum + (call.result?.length ?? call.result ?? 0), 0);
    const touched = callsOf("statSync", "openSync", "readFileSync").filter(isBelow);
    return {
      result,
      files: new Set(touched.map((call) => call.arguments[0])).size,
      names: total(callsOf("readdirSync").filter(isBelow)),
      bytes: total([...callsOf("readFileSync").filter(isBelow), ...callsOf("readSync")]),
    };
  } finally {
    mock.reset();
    syncBuiltinESMExports();
  }
}

test("among many old sessions", async (t) => {
  const scene = createScene(t);
  const { plantRecord } = await plantOldSessions(scene, MANY);
  const records = join(scene.stateDir, "sessions");
  const controller = await scene.controller();
  const options = scene.options();

  await t.test("an unknown key opens no record, and lists no folder", async () => {
    const first = await watchReads(scene.stateDir, () => controller.findSession("unknown"));
    assert.deepEqual([first.result, first.names], [undefined, 0]);
    assert.ok(first.files < 5, `${first.files} files`);
  });

  await t.test("inspecting and a dry run write nothing", async () => {
    const before = fs.readdirSync(scene.stateDir);
    await inspectState(options);
    await reapState({ ...options, dryRun: true });
    await controller.reapStartupOrphans({ dryRun: true });
    assert.deepEqual(fs.readdirSync(scene.stateDir), before);
  });

  for (const [name, reap] of Object.entries({
    reapStartupOrphans: () => controller.reapStartupOrphans(),
    reapState: () => reapState(options),
  })) {
    await t.test(`${name} with nothing to do reads no record`, async () => {
      const ofRecords = await watchReads(records, reap);
      assert.deepEqual([ofRecords.result, ofRecords.names], [{ trees: [] }, 0]);
      assert.ok(ofRecords.files < 5, `${ofRecords.files} records`);
    });
  }

  await t.test("a brief inspection reads only the sessions that it shows", async () => {
    await controller.ensureSession(session("live"));
    const { result, files } = await watchReads(scene.stateDir, () =>
      inspectState({ ...options, maxRecords: 100 }),
    );
    assert.ok(files < 30, `${files} files`);
    const rows = result.sessions.map(({ key, lease }) => [key, lease.state]);
    assert.deepEqual([rows, result.unlisted], [[["live", "open"]], MANY]);
  });

  await t.test("ps shows those with a process, and --all and --json show them all", async () => {
    const command = [inPackage("dist/cli/main.js"), "ps", "--state-dir", scene.stateDir];
    const ps = async (...flags) => (await execa(process.execPath, [...command, ...flags])).stdout;
    const [brief, all, json] = [await ps(), await ps("--all"), await ps("--json")];
    assert.match(brief, /live[^]*--all/);
    assert.doesNotMatch(brief, /old-\d/);
    assert.equal(new Set(all.match(/old-\d+/g)).size, MANY);
    assert.equal(JSON.parse(json).sessions.length, MANY + 1);
  });

  await t.test(
    "a one-shot run that plain ACPX has added is found by its key after the next start",
    async () => {
      assert.equal(await controller.findSession("runs"), undefined);
      for (const [run, year] of Object.entries({ a: 2020, b: 2022, c: 2021 })) {
        plantRecord(`runs:oneshot:${run}`, { name: "runs", created_at: `${year}-01-01T00:00:00Z` });
      }
      assert.equal(
        (await (await scene.controller()).findSession("runs")).recordId,
        "runs:oneshot:b",
      );
    },
  );
});

for (const indent of [2, 0]) {
  test(
    `a 600 MB record, indented by ${indent}, is listed, and its agent stopped, without being read`,
    UNIX,
    async (t) => {
      const old = createPlainState(t);
      const { crash, rootPid } = await old.run(old.agent.map((word) => `'${word}'`).join(" "));
      await crash();
      const list = async () =>
        (await inspectState(old.options)).sessions.map((row) => ({
          ...row,
          memoryBytes: 0,
          cpuMs: 0,
        }));
      const before = await list();
      // The middle of a message is a hole in the file, which takes no room on the disk.
      const [head, ...tail] = JSON.stringify(old.readRecord(), undefined, indent).split("before;");
      const fd = fs.openSync(old.recordPath, "w");
      fs.writeSync(fd, head);
      fs.writeSync(fd, tail.join("before;"), 600e6);
      fs.closeSync(fd);

      const { result, bytes } = await watchReads(old.stateDir, async () => ({
        sessions: await list(),
        outcomes: outcomesOf(await stopState({ ...old.options, targets: [KEY] })),
      }));
      assert.ok(bytes < 5e6, `${bytes} bytes`);
      assert.deepEqual(result, { sessions: before, outcomes: ["stopped"] });
      assert.equal(await isRunning(rootPid), false);
    },
  );
}

test(
  "a reap stops the orphans before it reads a finished lease, and expires in turns",
  UNIX,
  async (t) => {
    const scene = createScene(t);
    const { plantLease } = await plantOldSessions(scene, 1);
    const host = await scene.host({ agents: { mock: scene.agent("--ignore-eof") } });
    await host.call("ensureSession", session());
    await killBoth(host, (await host.call("listLeases")).at(-1));
    for (let n = 0; n < MANY; n++) plantLease({ endedAt: 1 });

    let [turn, readBeforeFinish] = [0, undefined];
    const ticker = setInterval(() => turn++, 0);
    t.after(() => clearInterval(ticker));
    const turnsOfExpiry = [];
    const controller = await scene.controller({
      onEvent({ type }) {
        if (type === "expired") turnsOfExpiry.push(turn);
        if (type !== "finished") return;
        const paths = fs.readFileSync.mock.calls.map((call) => String(call.arguments[0]));
        readBeforeFinish = paths.filter((path) => path.includes("finished"));
      },
    });
    const { result } = await watchReads(scene.stateDir, () => controller.reapStartupOrphans());

    assert.deepEqual([outcomesOf(result), readBeforeFinish], [["stopped"], []]);
    assert.equal(turnsOfExpiry.length, MANY);
    assert.ok(new Set(turnsOfExpiry).size > 5, "the event loop did not turn");
  },
);

test("a long history within the cap still expires by age at a reap", async (t) => {
  const scene = createScene(t);
  const { plantLease } = await plantOldSessions(scene, 1);
  for (let n = 0; n < 600; n++) plantLease(n % 2 ? { endedAt: 1 } : {});
  const controller = await scene.controller();
  await controller.reapStartupOrphans();
  assert.equal((await controller.listLeases()).length, 301);
});
