import assert from "node:assert/strict";
import { renameSync, writeFileSync } from "node:fs";
import { describe, test } from "node:test";
import { execa } from "execa";
import { createScene } from "../support/scene.ts";
import { session, statesOf } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { closeInHardship } from "./hardship.ts";

const NO_DESCRIPTOR = /no file descriptor is free: EMFILE/;
const limitDescriptors = ({ pid }, count) => execa`prlimit --pid ${pid} --nofile=${count}:`;

describe("a close ends the tree, and names the cause", { ...LINUX, concurrency: 2 }, () => {
  test("with no free descriptor, and a later reap finishes the lease", async (t) => {
    const { host } = await closeInHardship(
      createScene(t),
      (host) => limitDescriptors(host, 3),
      NO_DESCRIPTOR,
    );
    await assert.rejects(host.call("ensureSession", session("other")), /EMFILE/);
    await limitDescriptors(host, 1024);
    await host.call("reapStartupOrphans");
    assert.deepEqual(statesOf(await host.call("listLeases")), ["closed"]);
  });

  test("with no free descriptor and a stopped wrapper", async (t) => {
    const spoil = (host, { rootPid }) => (
      process.kill(rootPid, "SIGSTOP"),
      limitDescriptors(host, 3)
    );
    await closeInHardship(createScene(t), spoil, NO_DESCRIPTOR);
  });

  test("and a discard that could not be stored still holds", async (t) => {
    const spoil = (host) => limitDescriptors(host, 3);
    const input = { discardPersistentState: true };
    const { host, handle } = await closeInHardship(createScene(t), spoil, NO_DESCRIPTOR, input);
    await limitDescriptors(host, 1024);
    await assert.rejects(host.call("say", handle, "b"), /was discarded/);
    assert.equal(await host.call("say", await host.call("ensureSession", session()), "c"), "c;");
  });

  test("when a file has replaced the state directory", async (t) => {
    const scene = createScene(t);
    function spoil() {
      renameSync(scene.stateDir, `${scene.stateDir}.moved`);
      writeFileSync(scene.stateDir, "");
    }
    await closeInHardship(scene, spoil, /a file is where a folder should be/);
  });
});
