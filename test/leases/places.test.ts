/** Where a state directory may be, and how it may be named. */
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createSupervisor } from "acpx-lifecycle/leases";
import { execa } from "execa";
import { unwritable } from "../../leases/store/files.ts";
import { CLI, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";

describe("a path that begins with ~", UNIX, () => {
  function prepare(t) {
    const { folder } = createScene(t);
    const [cwd, HOME] = ["work", "home"].map((name) => join(folder, name));
    for (const path of [cwd, HOME]) mkdirSync(path);
    const node = (...args) => execa(process.execPath, args, { cwd, env: { HOME } });
    const run = (stateDir) =>
      node(
        "-e",
        `import(${JSON.stringify(inPackage("dist/leases/index.js"))}).then(async (leases) => {
        const supervisor = await leases.createSupervisor({ stateDir: "${stateDir}" });
        await (await supervisor.spawn("true", [], { cwd: "~" })).ended;
        console.log((await supervisor.listLeases()).length) })`,
      );
    return { cwd, HOME, node, run };
  }

  test("is in the home folder, for a host and for the command line", async (t) => {
    const { cwd, HOME, node, run } = prepare(t);
    await run("~/state");
    assert.deepEqual([readdirSync(cwd), existsSync(join(HOME, "state/instance.json"))], [[], true]);
    assert.equal(
      JSON.parse((await node(CLI, "history", "--json", "--state-dir=~/state")).stdout).total,
      1,
    );
  });

  test("still opens the state that is in a folder named ~, and says to move it", async (t) => {
    const { run } = prepare(t);
    await run("./~/state");
    const { stdout, stderr } = await run("~/state");
    assert.equal(stdout, "2");
    assert.match(stderr, /move that folder/);
  });

  test("is refused if it may be another user's home", async () => {
    await assert.rejects(createSupervisor({ stateDir: "~someone/state" }), /Give the full path/);
  });
});

test("a file system without hard links is named as the cause", () => {
  const error = Object.assign(new Error("EPERM: operation not permitted, link"), {
    code: "EPERM",
    syscall: "link",
  });
  assert.match(
    unwritable("/state", error).message,
    /has no hard links.*Choose a stateDir on another/,
  );
});
