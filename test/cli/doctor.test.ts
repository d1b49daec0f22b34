import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import { execa } from "execa";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { LINUX, NEW_PID_NAMESPACE, PORTABLE, unshare } from "../support/systems.ts";
import { cli } from "./support.ts";

const gapsIn = (stdout) => JSON.parse(stdout).checks.filter(({ ok }) => !ok);

/** Runs a command line from a shell that is pid 1 of a new namespace. */
function inNamespace(script, ...args) {
  const [command, ...flags] = unshare(...NEW_PID_NAMESPACE);
  return execa(command, [...flags, "sh", "-c", script, "sh", process.execPath, CLI, ...args], {
    reject: false,
  });
}

describe("acpx-lifecycle doctor", LINUX, () => {
  test("clears a real tree three ways, and leaves no file", async (t) => {
    const { folder } = createScene(t);
    const { exitCode, stdout } = await cli(["doctor", "--state-dir", folder]);
    assert.equal(exitCode, 0, stdout);
    assert.equal(stdout.match(/^ok .* is stopped when /gm).length, 3);
    assert.match(stdout, /^ok +For a host started from here, .* by sampling, .*\n +Unset it/m);
    assert.deepEqual(readdirSync(folder), []);
  });

  test("finds the gaps of the portable back end, each with a remedy", async (t) => {
    const { exitCode, stdout } = await cli(
      ["doctor", "--json", "--state-dir", createScene(t).folder],
      PORTABLE,
    );
    assert.equal(exitCode, 3);
    assert.equal(gapsIn(stdout).length, 3);
    for (const { finding, remedy } of gapsIn(stdout)) {
      assert.match(remedy, /Process groups cannot hold it/);
      assert.ok(finding.includes("escapes"));
    }
  });

  test("reports a hidden /proc and a mark that cannot be set, each with its remedy", async (t) => {
    const script = 'mount -t proc -o hidepid=2 proc /proc && prlimit --locks=100:100 "$@"; exit';
    const { exitCode, stdout } = await inNamespace(
      script,
      "doctor",
      "--state-dir",
      createScene(t).folder,
    );
    assert.equal(exitCode, 3, stdout);
    assert.match(stdout, /^gap .*hidepid.*\n +Mount \/proc with gid=/m);
    assert.match(stdout, /^gap .*file locks.*\n +Make the hard limit unlimited.*gVisor/m);
  });

  test("reports a host that is pid 1, even from outside its container", async (t) => {
    const { stateDir } = createScene(t);
    await inNamespace('exec "$@"', "run", "--state-dir", stateDir);
    const { exitCode, stdout } = await cli(["doctor", "--json", "--state-dir", stateDir]);
    assert.deepEqual([exitCode, gapsIn(stdout).length], [3, 1]);
    assert.match(gapsIn(stdout)[0].remedy, /docker run --init/);
  });
});
