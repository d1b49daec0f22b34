/**
 * Random calls, deaths, failed resumes and restarts, on real agents' processes and two hosts. The
 * calls of a round are made at once. Each run has a seed of its own, and SEED=N is the first.
 */
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { stopState } from "acpx-lifecycle";
import * as fc from "fast-check";
import { pruneState } from "../../operator/index.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn } from "../support/sessions.ts";
import { FULL_MATRIX, UNIX } from "../support/systems.ts";
import { processesNaming, signalIfRunning } from "../support/witness.ts";

const KEYS = ["a", "b"];
const ownerOf = (key) => (key === "a" ? "top" : "a");
const HANG_MS = 90_000;

/** Any of these may fail, since another of its round may be in its way. */
const ACTIONS = {
  ensure: ({ controller }, key) =>
    controller.ensureSession(session(key, { spawnedBy: ownerOf(key) })),
  badEnsure: ({ controller }, key) => controller.ensureSession(session(key, { cwd: "/no/such" })),
  turn: ({ controller, handles }, key) =>
    startTurn(controller.runtime, handles[key], "info").result,
  timeOut: ({ controller, handles }, key) =>
    startTurn(controller.runtime, handles[key], "hang", { timeoutMs: 100 }).result,
  crash: ({ controller, handles }, key) =>
    startTurn(controller.runtime, handles[key], "crash").result,
  control: ({ controller, handles }, key) =>
    controller.runtime.setMode({ handle: handles[key], mode: "plan" }),
  silentControl: ({ controller, handles }, key) =>
    controller.runtime.setMode({
      handle: handles[key],
      mode: "silent",
      signal: AbortSignal.timeout(500),
    }),
  closeOwned: ({ controller }) => controller.closeOwnedBy("top"),
  async prune({ scene, mayBeGone }) {
    const { sessions } = await pruneState({ stateDir: scene.stateDir, closedBefore: Date.now() });
    for (const { sessionKey } of sessions) mayBeGone.add(sessionKey);
  },
  note: (world, key) => note(world, world.controller, key),
  /** The first host closes the session, and the second, which has room for one agent, takes a turn. */
  async handOver(world, key) {
    await ACTIONS.close(world, key);
    await note(world, world.other, key);
  },
  status: ({ controller, handles }, key) => controller.runtime.getStatus({ handle: handles[key] }),
  cancel: ({ controller, handles }, key) => controller.cancelTurn(handles[key]),
  close: ({ controller, handles }, key) => controller.closeSession({ handle: handles[key] }),
  async discard({ controller, handles, mayBeGone }, key) {
    const { problem } = await controller.closeSession({
      handle: handles[key],
      discardPersistentState: true,
    });
    if (!problem) mayBeGone.add(key);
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

async function note({ handles, notes }, { runtime }, key) {
  const text = `note ${randomUUID()}`;
  await say(runtime, handles[key], text);
  notes[key].push(text);
}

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
const firstSeed = Number(process.env.SEED ?? 1);

describe("sessions under random events", { ...UNIX, concurrency: 4 }, () => {
  for (let seed = firstSeed; seed < firstSeed + (FULL_MATRIX ? 40 : 8); seed++) {
    test(`seed ${seed}`, async (t) => {
      const [plan] = await fc.sample(rounds, { seed, numRuns: 1 });
      t.after(() => t.passed || t.diagnostic(JSON.stringify(plan)));
      const scene = createScene(t);
      const openedAt = new Map();
      const onEvent = ({ type, leaseId }) => type === "opened" && openedAt.set(leaseId, Date.now());
      const start = (more) =>
        scene.controller({ agents: { mock: scene.agent("--can-close") }, onEvent, ...more });
      const world = {
        ...{ scene, controller: await start(), handles: {}, superseded: {}, mayBeGone: new Set() },
        ...{ said: { a: "", b: "" }, notes: { a: [], b: [] } },
      };
      await assertConversationsGoOn(world);

      for (const round of plan) {
        world.other = await start({ maxLiveSessions: 1 });
        const calls = round.map(async ({ action, key, delayMs }) => {
          if (delayMs > 0) await setTimeout(delayMs);
          await ACTIONS[action](world, key);
        });
        const hung = setTimeout(HANG_MS, "hung", { ref: false });
        assert.notEqual(await Promise.race([Promise.allSettled(calls), hung]), "hung");

        await world.other.shutdown();
        for (const key of KEYS) rmSync(refusalOf(world, key), { force: true });
        if (world.hasRestarted) [world.controller, world.hasRestarted] = [await start(), false];
        await world.controller.configure({ idleTimeoutMs: undefined, maxLiveSessions: undefined });
        await assertConversationsGoOn(world, round);
      }
      await world.controller.shutdown();
      assert.deepEqual(await scene.survivors(), []);
      assertOneAgentAtATime(await world.controller.listLeases(), openedAt);
    });
  }
});

function assertConversationsGoOn(
  { controller, handles, superseded, said, notes, mayBeGone },
  round = [],
) {
  // A prune or a discard that coincides with another process's write is overwritten by it.
  const mayBeKept = round.some(({ action }) => action === "prune" || action === "handOver");
  return Promise.all(
    KEYS.map(async (key) => {
      const before = handles[key];
      handles[key] = await controller.ensureSession(session(key, { spawnedBy: ownerOf(key) }));
      // An agent that was killed a moment ago may take one turn with it.
      const tell = () => say(controller.runtime, handles[key], "word");
      const reply = await tell().catch((error) => (assert.match(error.message, /SIGKILL/), tell()));
      if (mayBeGone.delete(key) && (!mayBeKept || reply === "word;")) {
        [superseded[key], said[key], notes[key]] = [before, "", []];
      }
      assert.equal(reply, (said[key] += "word;"), `the conversation of ${key} has changed`);
      const own = controller.sessionsFor({ requesterSessionKey: key, visibility: "self" });
      const stored = (await own.history(key)).map(({ text }) => text);
      assert.deepEqual(
        notes[key].filter((text) => !stored.includes(text)),
        [],
        "a turn was lost",
      );
    }),
  );
}

function assertOneAgentAtATime(leases, openedAt) {
  const started = leases.filter(({ leaseId }) => openedAt.has(leaseId));
  for (const ofKey of Map.groupBy(started, ({ sessionKey }) => sessionKey).values()) {
    ofKey.forEach(({ endedAt }, index) =>
      assert.ok(endedAt <= (openedAt.get(ofKey[index + 1]?.leaseId) ?? Infinity)),
    );
  }
}
