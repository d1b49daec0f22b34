import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { session, statesOf } from "../support/sessions.ts";
import { LINUX, NEW_PID_NAMESPACE, unshare } from "../support/systems.ts";

/** Runs the cases of `namespace.inner.ts` that match, under the given pid 1. */
async function runInside(pattern, init) {
  const [command, ...flags] = unshare(...NEW_PID_NAMESPACE);
  const node = [process.execPath, "--test-reporter=tap", `--test-name-pattern=${pattern}`];
  const args = [...flags, ...init, ...node, inPackage("test/controller/namespace.inner.ts")];
  const { all, exitCode } = await execa(command, args, {
    all: true,
    reject: false,
    env: { NODE_TEST_CONTEXT: undefined },
  });
  assert.equal(exitCode, 0, all);
  assert.match(all, /^# pass 1$/m);
}

/** A shell reaps the orphans that it adopts, which frees their pids. */
const REAPING_INIT = ["sh", "-c", '"$@"; exit', "sh"];

describe("in a pid namespace of its own", LINUX, () => {
  for (const name of [
    "a stranger with the root's pid gets no signal",
    "a stranger with the adapter's pid and group gets no signal",
    "another Gateway's wrapper with the root's pid gets no signal",
    "a new host with the old host's pid reaps",
    "a new host with the old root's pid signals nothing",
    "a full disk at launch gives a clear error, and no process",
    "a close on a full disk ends the tree, and names the cause",
    "a close on a read-only disk ends the tree, and names the cause",
    "an agent that a full disk ends has that as its reason",
    "a state directory on a noexec mount gives the full guarantees",
    "a host that cannot see the boot id is seen from outside, and can be stopped",
    "a close stops an ssh-agent that hidepid hides",
    "a close is incomplete while the wrapper has a child that nobody can find",
  ]) {
    test(name, () => runInside(name, REAPING_INIT));
  }

  test("a host that is pid 1, and never reaps, closes promptly", () => runInside("as pid 1", []));

  test("a lease from outside is unknown, and stays open", async (t) => {
    const scene = createScene(t);
    const host = await scene.host();
    const handle = await host.call("ensureSession", session());
    const [command, ...flags] = unshare(...NEW_PID_NAMESPACE);
    const reap = [
      process.execPath,
      inPackage("dist/cli/main.js"),
      "reap",
      "--json",
      "--state-dir",
      scene.stateDir,
    ];

    const [tree] = JSON.parse(
      (await execa(command, [...flags, ...reap], { reject: false })).stdout,
    ).trees;

    assert.equal(tree.outcome, "left");
    assert.match(tree.reason, /pid namespace/);
    assert.deepEqual(statesOf(await host.call("listLeases")), ["open"]);
    assert.equal(await host.call("say", handle, "a"), "a;");
  });
});
