import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { createDarwinPlatform } from "../../platform/darwin/index.ts";
import { createPortablePlatform } from "../../platform/portable/index.ts";
import { variableOf } from "../../platform/table.ts";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { NEW_PID_NAMESPACE, OWN_PERL, unshare } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { rosterFolder } from "./rosters.ts";
import { buildStandIn } from "./stand-in.ts";
import { darwinFixture, platform, SIMULATED } from "./support.ts";

const SPIN = "while (process.cpuUsage().user + process.cpuUsage().system < 300000);";

/** A Node process that has run the script, as the back end lists it. */
async function start(t, script = "", args = [], env = { REAL: "1" }) {
  const whole = `${script}; console.log("ready"); setTimeout(() => {}, 120000)`;
  const child = spawn(process.execPath, ["-e", whole, ...args], {
    env: { LD_PRELOAD: process.env.LD_PRELOAD, ...env },
  });
  t.after(() => child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return { child, entry: await look(child.pid) };
}

const look = async (pid) => (await platform.list({ detailsSince: "0" })).at(pid);

describe("facts, on the darwin back end", () => {
  test("arguments are read exactly, and cannot pass for variables", async (t) => {
    const args = ["FAKE=1", "", "naïve 日本", "a b"];
    const { entry } = await start(t, "", args);
    assert.deepEqual(entry.details.argv.slice(3), args);
    assert.deepEqual([variableOf(entry, "REAL"), variableOf(entry, "FAKE")], ["1", undefined]);
    assert.equal(entry.parentPid, process.pid);
  });

  test("a new title hides neither the environment nor the executable", async (t) => {
    const { entry } = await start(t, 'process.title = "tmux"', ["a", "b"]);
    assert.equal(entry.details.argv[0], "tmux");
    assert.equal(entry.details.executable, realpathSync(process.execPath));
    assert.equal(variableOf(entry, "REAL"), "1");
  });

  for (const [program, ...args] of [
    ["/bin/sleep", "120"],
    ["/usr/bin/perl", "-e", "sleep 120"],
  ]) {
    test(`the withheld environment of ${program} is unknown, not empty`, SIMULATED, async (t) => {
      const child = spawn(program, args);
      t.after(() => child.kill("SIGKILL"));
      const shown = async () => (await look(child.pid)).details;
      await until("it has started", async () => (await shown()).argv);
      const { argv, environment } = await shown();
      assert.deepEqual([argv, environment], [[program, ...args], undefined]);
    });
  }

  test("a process whose output has no reader knows that it was orphaned", async () => {
    const script = `
      const { wasOrphaned } = await import(${JSON.stringify(inPackage("dist/platform/posix.js"))});
      process.exit(wasOrphaned() ? 9 : 0);`;
    const start = () => spawn(process.execPath, ["--input-type=module", "-e", script]);
    const [heard, unheard] = [start(), start()];
    unheard.stdout.destroy();
    const exits = await Promise.all([heard, unheard].map((child) => once(child, "exit")));
    assert.deepEqual(
      exits.map(([code]) => code),
      [0, 9],
    );
  });

  test(
    "what launchd started is flagged, and brings no session into a tree",
    SIMULATED,
    async (t) => {
      const { folder } = createScene(t);
      const [program, ...flags] = unshare(...NEW_PID_NAMESPACE);
      const launchd = ["perl", darwinFixture("launchd.pl"), folder, OWN_PERL];
      const opener = [process.execPath, darwinFixture("opener.mjs"), folder];
      // From in there, the other tests' rosters would look spent, and be removed.
      const env = await buildStandIn(folder);
      const { stdout } = await execa(program, [...flags, ...launchd, ...opener], { env });
      assert.deepEqual(JSON.parse(stdout), {
        startedBySystem: ["in-launchd-session", "application"],
        members: ["application"],
      });
    },
  );

  test("CPU time is right under Rosetta", SIMULATED, async (t) => {
    const env = await buildStandIn(createScene(t).folder, ["ROSETTA"]);
    const rosetta = createDarwinPlatform(env.ACPX_LIFECYCLE_DARWIN_STAND_IN);
    const { entry } = await start(t, SPIN);
    const { cpuMs } = (await rosetta.usage([entry])).get(entry.pid);
    assert.ok(cpuMs > 250 && cpuMs < 3000, `${cpuMs}`);
  });

  test("neither the kernel nor a zombie is a process", async (t) => {
    const parent = spawn("perl", ["-e", "$| = 1; print fork || exit; sleep 120"]);
    t.after(() => parent.kill("SIGKILL"));
    const zombie = Number(await once(parent.stdout, "data"));
    await until("it has exited", async () => !(await platform.find(zombie)));
    process.kill(zombie, 0);
    const table = await platform.list();
    assert.deepEqual([table.at(zombie), table.at(0)], [undefined, undefined]);
    assert.equal(await platform.find(0), undefined);
  });

  test("a birth falls in the second that ps gives", async (t) => {
    const { entry } = await start(t);
    const { birth } = await createPortablePlatform().find(entry.pid);
    assert.equal(Math.floor(platform.timeOf(entry.birth) / 1000), Number(birth));
  });

  test("usage counts written memory and CPU time, under the right birth only", async (t) => {
    const work = `globalThis.kept = Buffer.alloc(1e8, 1); ${SPIN}`;
    const { entry } = await start(t, work);
    const { memoryBytes, residentBytes, cpuMs } = (await platform.usage([entry])).get(entry.pid);
    assert.ok(memoryBytes > 1e8 && memoryBytes < 2e8 && residentBytes > 1e8, `${memoryBytes}`);
    assert.ok(cpuMs > 250 && cpuMs < 3000, `${cpuMs}`);
    assert.equal((await platform.usage([{ ...entry, birth: "1" }])).size, 0);
  });

  for (const { name, macro } of [
    { name: "with a token" },
    { name: "though an exec voids the first token", macro: "EXEC_BEFORE_SIGNAL" },
    { name: "before macOS 14.2", macro: "BEFORE_14_2" },
  ]) {
    test(`a signal reaches only the right birth, ${name}`, macro ? SIMULATED : {}, async (t) => {
      const other = macro && (await buildStandIn(createScene(t).folder, [macro]));
      const system = other ? createDarwinPlatform(other.ACPX_LIFECYCLE_DARWIN_STAND_IN) : platform;
      const { child, entry } = await start(t);
      const exit = once(child, "exit");
      const later = { pid: entry.pid, birth: String(BigInt(entry.birth) + 1n) };
      assert.equal(await system.deliver(later, "SIGKILL"), "gone");
      assert.equal(await system.deliver(entry, "SIGTERM"), "sent");
      assert.deepEqual(await exit, [null, "SIGTERM"]);
      assert.equal(await system.deliver(entry, "SIGTERM"), "gone");
    });
  }
});

describe("rosters, on the darwin back end", () => {
  async function store(t, entry, wrapper, changes) {
    const { boot } = await platform.realm();
    const roster = { version: 1, boot, wrapper, mark: "7", marker: "m", members: [entry.uniqueId] };
    const path = join(rosterFolder(), `test-${entry.pid}-${wrapper}.json`);
    mkdirSync(rosterFolder(), { recursive: true });
    t.after(() => rmSync(path, { force: true }));
    writeFileSync(
      path,
      typeof changes === "string" ? changes : JSON.stringify({ ...roster, ...changes }),
    );
    return path;
  }

  for (const { name, changes, env, mark } of [
    { name: "a sound one gives its mark", changes: {}, mark: "7" },
    { name: "one from an earlier boot gives none", changes: { boot: "earlier" } },
    { name: "a damaged one gives none", changes: '{"version":1,"memb' },
    { name: "one with a null for a member gives none", changes: { members: [null] } },
    { name: "none marks another wrapper's process", env: { ACPX_WRAPPER_TREE: "other" } },
  ]) {
    test(name, async (t) => {
      const { entry } = await start(t, "", [], env);
      await store(t, entry, 1, changes);
      assert.equal((await look(entry.pid)).details.mark, mark);
    });
  }

  test("a session's id alone gives no mark, since a stranger may have it by now", async (t) => {
    const { entry } = await start(t);
    const stranger = await createScene(t).bystander({ detached: true });
    await store(t, entry, 1, { sessions: [stranger.pid] });
    assert.equal((await look(entry.pid)).details.mark, "7");
    assert.equal((await look(stranger.pid)).details.mark, undefined);
  });

  test("a later version's is neither used nor removed", async (t) => {
    const { entry } = await start(t);
    const path = await store(t, entry, 1, { version: 2 });
    assert.equal((await look(entry.pid)).details.mark, undefined);
    assert.equal(JSON.parse(readFileSync(path, "utf8")).version, 2);
  });

  test("of nested wrappers, the inner one's counts", async (t) => {
    const { entry } = await start(t);
    await store(t, entry, 10, { mark: "10" });
    await store(t, entry, 9, { mark: "9" });
    assert.equal((await look(entry.pid)).details.mark, "10");
  });
});
