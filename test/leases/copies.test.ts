/** A state directory's copies of the wrapper. */
import assert from "node:assert/strict";
import { chmodSync, closeSync, openSync, readFileSync, rmSync, statSync } from "node:fs";
import { truncateSync, utimesSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { wrapperBinaryPath } from "acpx-lifecycle/leases";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";

/** Keeps the size and the times, and lets the file start. */
function overwriteTheMiddle(path) {
  const { size, atime, mtime } = statSync(path);
  const file = openSync(path, "r+");
  writeSync(file, "damage", Math.floor(size / 2));
  closeSync(file);
  utimesSync(path, atime, mtime);
}

const DAMAGE = {
  "is overwritten in the middle": overwriteTheMiddle,
  "is cut short": (path) => truncateSync(path, 1000),
  "may not be run": (path) => chmodSync(path, 0o600),
  "may not be read": (path) => chmodSync(path, 0),
  "is gone": (path) => rmSync(path),
};

const run = async (supervisor) => (await (await supervisor.spawn("true")).ended).exitCode;

describe("the copy of the binary", UNIX, () => {
  test("is each state directory's own, and so is any damage to it", async (t) => {
    const first = await createScene(t).supervisor();
    assert.equal(statSync(first.containment.wrapperPath).nlink, 1);
    overwriteTheMiddle(first.containment.wrapperPath);

    const { wrapperPath } = (await createScene(t).supervisor()).containment;
    assert.equal(statSync(wrapperPath).nlink, 1);
    assert.ok(readFileSync(wrapperPath).equals(readFileSync(wrapperBinaryPath)));
  });

  for (const [name, damage] of Object.entries(DAMAGE)) {
    test(`is replaced if it ${name}, by a live host and by the next`, async (t) => {
      const scene = createScene(t);
      const live = await scene.supervisor();
      const { wrapperPath } = live.containment;
      for (const host of [() => live, () => scene.supervisor()]) {
        for (const file of [wrapperPath, join(dirname(wrapperPath), "koffi.node")]) damage(file);
        const supervisor = await host();
        assert.equal(await run(supervisor), 0);
        assert.equal(supervisor.containment.whyNoBinary, undefined);
        assert.ok(readFileSync(wrapperPath).equals(readFileSync(wrapperBinaryPath)));
      }
      assert.deepEqual(
        scene.events.filter(({ type }) => type === "problem"),
        [],
      );
    });
  }
});
