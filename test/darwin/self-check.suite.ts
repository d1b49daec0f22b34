import assert from "node:assert/strict";
import { chownSync, copyFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { build } from "esbuild";
import { execa } from "execa";
import { findAddon } from "../../platform/koffi.ts";
import { inPackage, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { buildStandIn } from "./stand-in.ts";
import { SIMULATED } from "./support.ts";

const ASK = `import(${JSON.stringify(inPackage("dist/platform/index.js"))})
  .then(({ loadPlatform }) => loadPlatform())
  .then(({ name, fallbackReason }) => console.log(fallbackReason ?? name))`;
const LIBRARY = [process.execPath, "-e", ASK];
const ONCE = ["--no-handshake", "--", "echo", "darwin"];

/** With a temporary folder in which nothing has been checked yet. */
function run(scene, [program, ...args], env = {}) {
  return execa(program, args, { env: { TMPDIR: scene.folder, ...env }, all: true });
}

const receipts = ({ folder }) =>
  readdirSync(folder)
    .filter((name) => name.startsWith("acpx-lifecycle-checked-"))
    .map((name) => join(folder, name));

async function bundle(scene, name) {
  const outfile = join(scene.folder, name);
  await build({
    stdin: { contents: ASK, resolveDir: inPackage(".") },
    outfile,
    bundle: true,
    platform: "node",
    define: { "import.meta.filename": "__filename" },
  });
  return [process.execPath, outfile];
}

describe("the self-check, on the darwin back end", { concurrency: 2 }, () => {
  for (const { name, command } of [
    { name: "the library", command: () => LIBRARY },
    { name: "the binary", command: () => [WRAPPER, ...ONCE] },
    {
      name: "the script",
      command: () => [process.execPath, inPackage("dist/wrapper/acpx-wrapper.cjs"), ...ONCE],
    },
    {
      name: "a bundle with the addon beside it",
      command(scene) {
        copyFileSync(findAddon(), join(scene.folder, "koffi.node"));
        return bundle(scene, "reaper.cjs");
      },
    },
  ]) {
    test(`passes from ${name}, which runs once`, async (t) => {
      const scene = createScene(t);
      assert.equal((await run(scene, await command(scene))).all, "darwin");
      assert.equal(receipts(scene).length, 1);
    });
  }

  test("never starts another program's bundle again", async (t) => {
    const scene = createScene(t);
    const { all } = await run(scene, await bundle(scene, "app.cjs"));
    assert.match(all, /cannot be checked from inside another program's bundle/);
  });

  test("is not repeated once it has passed", async (t) => {
    const scene = createScene(t);
    const forbid =
      'require("node:child_process").ChildProcess.prototype.spawn = () => { throw "spawned" };';
    const withoutChildren = [process.execPath, "-e", forbid + ASK];
    assert.equal((await run(scene, withoutChildren)).all, "spawned");
    await run(scene, LIBRARY);
    assert.equal((await run(scene, withoutChildren)).all, "darwin");

    await t.test(
      "unless another user says so",
      { skip: process.getuid() !== 0 && "needs root" },
      async () => {
        const [receipt] = receipts(scene);
        chownSync(receipt, 65534, statSync(receipt).gid);
        assert.equal((await run(scene, withoutChildren)).all, "spawned");
      },
    );
  });

  test("passes where it cannot be remembered", async (t) => {
    const scene = createScene(t);
    const { all } = await run(scene, LIBRARY, { TMPDIR: join(scene.folder, "missing") });
    assert.equal(all, "darwin");
  });

  for (const { name, macro } of [
    { name: "under Rosetta", macro: "ROSETTA" },
    { name: "on a system that keeps no original parent", macro: "NO_ORIGINAL_PARENT" },
  ]) {
    test(`passes ${name}`, SIMULATED, async (t) => {
      const scene = createScene(t);
      const { all } = await run(scene, LIBRARY, await buildStandIn(scene.folder, [macro]));
      assert.equal(all, "darwin");
    });
  }

  for (const { macro, reason } of [
    { macro: "FAULT_CRASH", reason: "it ended with SIGKILL" },
    { macro: "FAULT_LAYOUT", reason: "they were wrong about a pid" },
    { macro: "FAULT_IDS", reason: "they were wrong about unique ids" },
    { macro: "FAULT_VERSIONS", reason: "they were wrong about versions" },
    { macro: "FAULT_OTHERS_ARGUMENTS", reason: "they were wrong about the arguments" },
    { macro: "FAULT_OTHERS_ENVIRONMENT", reason: "they were wrong about the environment" },
    { macro: "FAULT_OTHERS_USAGE", reason: "they were wrong about memory" },
    { macro: "FAULT_TIMEBASE", reason: "they were wrong about CPU time" },
    { macro: "FAULT_ORIGINAL_PARENT", reason: "they were wrong about a parent's version" },
    { macro: "FAULT_FORKS", reason: "they did not report a fork" },
    { macro: "FAULT_HANG_UP", reason: "they were wrong about the end of a pipe" },
  ]) {
    test(`falls back, though it passed on another system, if ${reason}`, SIMULATED, async (t) => {
      const scene = createScene(t);
      await run(scene, LIBRARY);
      const { all } = await run(scene, LIBRARY, await buildStandIn(scene.folder, [macro]));
      assert.equal(all, `the self-check of the macOS calls failed: ${reason}`);
      assert.equal(receipts(scene).length, 1);
    });
  }

  test("after a crash the wrapper says why, and still ends its tree", SIMULATED, async (t) => {
    const scene = createScene(t);
    const env = await buildStandIn(scene.folder, ["FAULT_CRASH"]);
    const wrapper = run(scene, [WRAPPER, "--grace-ms=100", "--", ...scene.shape("daemon")], env);
    assert.match((await wrapper).stderr, /process groups only: the self-check .* SIGKILL/);
    assert.deepEqual(await scene.survivors(), []);
  });
});
