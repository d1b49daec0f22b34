import assert from "node:assert/strict";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { withoutCost } from "../support/cost.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";

const FOREVER = 600_000;

describe("a tree's own controls", { ...UNIX, concurrency: 2 }, () => {
  async function start(t, script, settings, options) {
    const scene = createScene(t);
    const supervisor = await scene.supervisor({ eofGraceMs: FOREVER, ...settings });
    const tree = await supervisor.spawn(
      "perl",
      ["-e", `$| = 1; ${script}; print $$; sleep 100 for 1..3`],
      options,
    );
    const [pid] = await once(tree.stdout, "data");
    tree.stdout.pause();
    return { scene, supervisor, tree, pid: Number(pid) };
  }

  test("kill signals the command alone, and nothing once that has gone", async (t) => {
    const script =
      '$SIG{INT} = sub { print "child"; exit }; fork or sleep 100; $SIG{INT} = sub { print "command"; exit 4 }';
    const { tree, pid } = await start(t, script, { eofGraceMs: 200 });
    assert.equal(tree.pid, pid);
    assert.throws(() => tree.kill("INTERRUPT"), /expects a signal.*INTERRUPT/);
    assert.equal(await tree.kill("SIGINT"), true);
    assert.deepEqual(await tree.exited, { exitCode: 4 });
    assert.equal(await tree.kill("SIGINT"), false);
    assert.equal(await text(tree.stdout), "command");
  });

  test("a stop may have shorter periods than the supervisor's", async (t) => {
    const { tree } = await start(t, '$SIG{TERM} = "IGNORE"', { graceMs: FOREVER });
    await assert.rejects(tree.stop({ graceMs: -1 }), /graceMs/);
    await tree.stop({ eofGraceMs: 0, graceMs: 50 });
    assert.deepEqual(withoutCost(await tree.ended), { cause: "closed", signal: "SIGKILL" });
  });

  test("or longer ones", async (t) => {
    const slow = "$SIG{TERM} = sub { select undef, undef, undef, 1; exit 7 }";
    const { tree } = await start(t, slow, { graceMs: 0, eofGraceMs: 0 });
    await tree.stop({ graceMs: FOREVER });
    assert.equal((await tree.ended).exitCode, 7);

    const supervisor = await createScene(t).supervisor({ eofGraceMs: 0 });
    const saver = await supervisor.spawn("sh", ["-c", "cat; (sleep 1; echo saved) &"]);
    await saver.stop({ eofGraceMs: FOREVER });
    assert.equal(await text(saver.stdout), "saved\n");
  });

  test("a second stop hurries the first", async (t) => {
    const { tree } = await start(t, '$SIG{TERM} = sub { print "asked" }', { graceMs: FOREVER });
    const first = tree.stop();
    void tree.stop({ eofGraceMs: 0 });
    await once(tree.stdout.resume(), "data");
    await Promise.all([first, tree.stop({ graceMs: 0 })]);
    assert.equal(await isRunning(tree.pid), false);
  });

  test("an abort stops it at once, and one that came before starts nothing", async (t) => {
    const controller = new AbortController();
    const { signal } = controller;
    const { supervisor, tree } = await start(t, "", {}, { signal });
    controller.abort();
    assert.deepEqual(withoutCost(await tree.ended), {
      cause: "closed",
      reason: "it was aborted",
      signal: "SIGTERM",
    });
    await assert.rejects(supervisor.spawn("true", [], { signal }), { name: "AbortError" });
    assert.equal((await supervisor.listLeases()).length, 1);
  });

  test("a reader that leaves makes its writes fail", async (t) => {
    const tree = await (await createScene(t).supervisor()).spawn("yes");
    tree.stdout.destroy();
    assert.equal((await tree.ended).cause, "exited");
  });
});
