/**
 * Random calls, deaths, failed resumes and restarts, on real agents' processes. The calls of a round
 * are made at once. SEED=N tries other ones.
 */
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { stopState } from "acpx-lifecycle";
import * as fc from "fast-check";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn } from "../support/sessions.ts";
import { FULL_MATRIX, UNIX } from "../support/systems.ts";
import { processesNaming, signalIfRunning } from "../support/witness.ts";

const KEYS = ["a", "b"];
const HANG_MS = 90_000;

/** Any of these may fail, since another of its round may be in its way. */
const ACTIONS = {
  ensure: ({ controller }, key) => controller.ensureSession(session(key)),
  badEnsure: ({ controller }, key) => controller.ensureSession(session(key, { cwd: "/no/such" })),
  turn: ({ controller, handles }, key) =>
    startTurn(controller.runtime, handles[key], "info").result,
  timeOut: ({ controller, handles }, key) =>
    startTurn(controller.runtime, handles[key], "hang", { timeoutMs: 100 }).result,
  crash: ({ controller, handles }, key) =>
    startTurn(controller.runtime, handles[key], "crash").result,
  control: ({ controller, handles }, key) =>
    controller.runtime.setMode({ handle: handles[key], mode: "plan" }),
  status: ({ controller, handles }, key) => controller.runtime.getStatus({ handle: handles[key] }),
  cancel: ({ controller, handles }, key) => controller.cancelTurn(handles[key]),
  close: ({ controller, handles }, key) => controller.closeSession({ handle: handles[key] }),
  async discard({ controller, handles, said }, key) {
    const { problem } = await controller.closeSession({
      handle: handles[key],
      discardPersistentState: true,
    });
    if (!problem) said[key] = "";
  },
  lateDiscard: ({ controller, superseded }, key) =>
    superseded[key] &&
    controller.closeSession({ handle: superseded[key], discardPersistentState: true }),
  release: ({ controller }) => controller.configure({ idleTimeoutMs: 1 }),
  squeeze: ({ controller }) => controller.configure({ maxLiveSessions: 1 }),
  stop: ({ scene }, key) => stopState({ stateDir: scene.stateDir, targets: [key] }),
  async kill({ controller, scene }, key) {
    const { lease } = await controller.findSession(key);
    const ours = await processesNaming(scene.treeFolder);
    if (ours.some(({ pid }) => pid === lease?.adapterPid))
      signalIfRunning(lease.adapterPid, "SIGKILL");
  },
  refuse: (world, key) =>
    writeFileSync(
      refusalOf(world, key),
      JSON.stringify({ code: -32000, message: "Authentication required" }),
    ),
  async restart(world) {
    const stopping = world.controller.shutdown();
    world.hasRestarted = true;
    await stopping;
  },
};

const refusalOf = ({ scene, handles }, key) =>
  join(scene.treeFolder, `refuse-${handles[key].backendSessionId}`);

const call = fc.record({
  action: fc.constantFrom(...Object.keys(ACTIONS)),
  key: fc.constantFrom(...KEYS),
  delayMs: fc.constantFrom(0, 0, 0, 5, 50, 250),
});
const rounds = fc.array(fc.array(call, { minLength: 4, maxLength: 9 }), {
  minLength: 3,
  maxLength: 3,
});
const seed = Number(process.env.SEED ?? 1);

describe(
  `sessions under random events, with seed ${seed}`,
  { ...UNIX, concurrency: 4 },
  async () => {
    for (const [index, plan] of (
      await fc.sample(rounds, { seed, numRuns: FULL_MATRIX ? 40 : 8 })
    ).entries()) {
      test(`run ${index}`, async (t) => {
        t.after(() => t.passed || t.diagnostic(JSON.stringify(plan)));
        const scene = createScene(t);
        const start = () => scene.controller({ agents: { mock: scene.agent("--can-close") } });
        const world = {
          scene,
          controller: await start(),
          handles: {},
          superseded: {},
          said: { a: "", b: "" },
        };
        await assertConversationsGoOn(world);

        for (const round of plan) {
          const calls = round.map(async ({ action, key, delayMs }) => {
            if (delayMs > 0) await setTimeout(delayMs);
            await ACTIONS[action](world, key);
          });
          const hung = setTimeout(HANG_MS, "hung", { ref: false });
          assert.notEqual(await Promise.race([Promise.allSettled(calls), hung]), "hung");

          for (const key of KEYS) rmSync(refusalOf(world, key), { force: true });
          if (world.hasRestarted) [world.controller, world.hasRestarted] = [await start(), false];
          await world.controller.configure({
            idleTimeoutMs: undefined,
            maxLiveSessions: undefined,
          });
          await assertConversationsGoOn(world);
        }
        await world.controller.shutdown();
        assert.deepEqual(await scene.survivors(), []);
        assertOneAgentAtATime(await world.controller.listLeases());
      });
    }
  },
);

function assertConversationsGoOn({ controller, handles, superseded, said }) {
  return Promise.all(
    KEYS.map(async (key) => {
      if (said[key] === "") superseded[key] = handles[key];
      handles[key] = await controller.ensureSession(session(key));
      // An agent that was killed a moment ago may take one turn with it.
      const tell = () => say(controller.runtime, handles[key], "word");
      const reply = await tell().catch((error) => (assert.match(error.message, /SIGKILL/), tell()));
      assert.equal(reply, (said[key] += "word;"), `the conversation of ${key} has changed`);
    }),
  );
}

function assertOneAgentAtATime(leases) {
  for (const ofKey of Map.groupBy(leases, ({ sessionKey }) => sessionKey).values()) {
    ofKey.forEach((lease, index) =>
      assert.ok(lease.endedAt <= (ofKey[index + 1]?.startedAt ?? Infinity)),
    );
  }
}
