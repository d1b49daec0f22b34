/**
 * What each release stored. A fixture has a real run's files, with its machine's names as variables,
 * and the leases and rows that the release itself listed. Its host was killed with "open" running.
 */
import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import * as main from "acpx-lifecycle";
import { execa } from "execa";
import { loadPlatform } from "../../platform/index.ts";
import { fixture, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { LINUX, UNIX } from "../support/systems.ts";
import { write } from "./state-files.ts";

async function unpack(t, release) {
  const scene = createScene(t);
  const { machine, boot, namespace } = await (await loadPlatform()).realm();
  const names = { TOP: dirname(scene.folder), NODE: process.execPath, AGENT: fixture("agent.mjs") };
  const values = { ...names, MACHINE: machine, BOOT: boot, NAMESPACE: namespace };
  const text = readFileSync(fixture(`releases/${release}`), "utf8")
    .replace(/\$([A-Z]+)/g, (_, name) => values[name])
    // Born with the machine, so that no process that runs now is taken for one of these.
    .replace(/("(birth|rootBirth)": )"\d+"/g, '$1"1"');
  const { files, leases, sessions } = JSON.parse(text);
  for (const [path, content] of Object.entries(files)) {
    write(join(names.TOP, path), typeof content === "string" ? content : JSON.stringify(content));
  }
  const options = { agents: { mock: scene.agent("--store-late") }, retentionMs: 2 ** 50 };
  return { scene, leases, sessions, controller: await scene.controller(options) };
}

for (const release of readdirSync(fixture("releases"))) {
  describe(`the state in ${release}`, { ...LINUX, concurrency: 3 }, () => {
    test("is listed whole, and each of its conversations goes on", async (t) => {
      const { scene, leases, sessions, controller } = await unpack(t, release);
      assert.deepEqual(await controller.listLeases(), leases);
      assert.partialDeepStrictEqual(await controller.listSessions(), sessions);
      assert.equal((await controller.findSession("once")).messageCount, 2);

      const goOn = async (key) =>
        say(controller.runtime, await controller.ensureSession(session(key)), "c");
      const replies = await Promise.all(["open", "closed", "unused", "discarded"].map(goOn));
      assert.deepEqual(replies, ["a;c;", "a;c;", "c;", "b;c;"]);
      assert.deepEqual(
        scene.events.filter(({ type }) => /problem|archived/.test(type)),
        [],
      );
    });

    test("has a discarded conversation that resumes if it is copied back", async (t) => {
      const { scene, controller } = await unpack(t, release);
      const inState = (folder) => join(scene.stateDir, folder, "discarded.json");
      copyFileSync(inState("archive/discarded"), inState("sessions"));
      const handle = await controller.ensureSession(session("discarded"));
      assert.equal(await say(controller.runtime, handle, "c"), "a;c;");
    });

    test("has an open lease whose orphan is reaped", async (t) => {
      const { scene, leases, controller } = await unpack(t, release);
      const { leaseId, gatewayInstanceId } = leases.at(-1);
      const env = {
        OPENCLAW_ACPX_LEASE_ID: leaseId,
        OPENCLAW_GATEWAY_INSTANCE_ID: gatewayInstanceId,
      };
      const [program, ...args] = scene.shape("daemon");
      await execa(program, args, { env, stdio: "ignore" });
      await scene.grown();
      const bystander = await scene.bystander();

      const [{ outcome, ending }] = (await controller.reapStartupOrphans()).trees;
      assert.deepEqual(
        [outcome, ending.cause, await scene.survivors()],
        ["stopped", "host-died", []],
      );
      await bystander.assertUntouched();
    });
  });
}

test("every name that a release has documented is there", async (t) => {
  const controller = await createScene(t).controller();
  const missing = (object, names) => names.split(/\s+/).filter((name) => !(name in object));
  const exported = `createLifecycleController describeEnding isFailure inspectState reapState stopState
    readHistory wrapperBinaryPath wrapperScriptPath LookupError SessionAccessError SessionOwnerError`;
  const members = `reapStartupOrphans ensureSession runtime cancelTurn closeSession closeOwnedBy configure
    verifyOwnedTree listLeases listSessions findSession sessionsFor shutdown gatewayInstanceId containment`;
  assert.deepEqual([...missing(main, exported), ...missing(controller, members)], []);
});

describe("a wrapper that does not report to its host is refused, with the remedy", UNIX, () => {
  const REMEDY = /too old.*Leave wrapperPath out/;

  test("at a launch, if it is behind a script", async (t) => {
    const scene = createScene(t);
    const wrapperPath = join(scene.folder, "script");
    const body = `#!/bin/sh\nunset ACPX_WRAPPER_CHANNEL; exec "${WRAPPER}" "$@"`;
    writeFileSync(wrapperPath, body, { mode: 0o755 });
    await assert.rejects(
      (await scene.controller({ wrapperPath })).ensureSession(session()),
      REMEDY,
    );
    assert.deepEqual(await scene.survivors(), []);
  });
});
