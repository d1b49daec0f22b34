import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execaNode } from "execa";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session } from "../support/sessions.ts";
import { FULL_MATRIX, LINUX } from "../support/systems.ts";

/** False once the host gets to the end before it reaches this step. */
async function crashAndRecover(t, step, killsWrapper) {
  const scene = createScene(t);
  const options = {
    graceMs: 100,
    eofGraceMs: 20,
    agents: { mock: scene.agent("--ignore-eof", "--ignore-term") },
  };
  const env = {
    CRASH_AT: String(step),
    CRASH_WRAPPER: killsWrapper ? "1" : "",
    HOST_OPTIONS: JSON.stringify(scene.options(options)),
    PROMPT: runPrompt(scene.shape("daemon-without-environment")),
    READY_FILE: join(scene.treeFolder, "ready"),
  };
  const { signal, exitCode, stderr } = await execaNode(fixture("crashing-host.mjs"), {
    env,
    reject: false,
    nodeOptions: [],
  });
  assert.ok(signal === "SIGKILL" || exitCode === 0, stderr);

  const successor = await scene.controller(options);
  await successor.reapStartupOrphans();

  assert.deepEqual(await scene.survivors(), []);
  assert.deepEqual(
    (await successor.listLeases()).filter(({ endedAt }) => !endedAt),
    [],
  );
  assert.deepEqual(
    scene.events.filter(({ type }) => type === "problem"),
    [],
  );
  for (const file of readdirSync(scene.stateDir, { recursive: true }).filter((name) =>
    name.endsWith(".json"),
  )) {
    JSON.parse(readFileSync(join(scene.stateDir, file), "utf8"));
  }
  if (step % 8 === 0)
    assert.equal(
      await say(successor.runtime, await successor.ensureSession(session("key")), "a"),
      "a;",
    );
  return signal === "SIGKILL";
}

describe("a host killed at any step of launch and close", { ...LINUX, concurrency: 2 }, () => {
  for (const killsWrapper of [false, true]) {
    test(`leaves nothing after the next start-up${killsWrapper ? ", though its wrapper died too" : ""}`, async (t) => {
      let step = 0;
      for (let crashed = true; crashed;) {
        crashed = false;
        await t.test(
          `step ${(step += FULL_MATRIX ? 1 : 11)}`,
          async (t) => void (crashed = await crashAndRecover(t, step, killsWrapper)),
        );
      }
      assert.ok(step > 20, "too few steps were tried");
    });
  }
});
