/** Each transition in the manual's table of a session's states is made on a real agent. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { openSession } from "../support/open-session.ts";
import { inPackage } from "../support/paths.ts";
import { startTurn } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { signalIfRunning } from "../support/witness.ts";

const ROUTES = {
  resting: ["exit"],
  starting: ["exit", "turn"],
  busy: ["turn"],
  idle: [],
  stopping: ["close"],
};

const page = readFileSync(inPackage("docs/architecture.md"), "utf8");
const transitions = [...page.matchAll(/^\| `(\w+)` (.*→.*)/gm)].flatMap(([, from, row]) =>
  Array.from(row.matchAll(/(\w+) → `(\w+)`/g), ([, event, to]) => ({ from, event, to })),
);

/** Its agent stays in `starting` and in `stopping` until an event moves it on. */
async function openSlowSession(t) {
  let gate = undefined;
  const { scene, controller, handle } = await openSession(t, ["--ignore-eof"], {
    eofGraceMs: 600_000,
    processLifecycle: { onSpawned: () => gate?.promise },
  });
  gate = Promise.withResolvers();
  const liveLease = async () => (await controller.listLeases()).find(({ endedAt }) => !endedAt);
  const events = {
    async turn() {
      startTurn(controller.runtime, handle, "hang");
      await until(
        "it is under way",
        async () => scene.agentLog().includes("hanging") || (await stateOf()) === "starting",
      );
    },
    ready: () => gate.resolve(),
    cancel: () => controller.cancelTurn(handle),
    close: () => void controller.closeSession({ handle }),
    release: () => controller.configure({ idleTimeoutMs: 1 }),
    async exit() {
      const { adapterPid } = (await liveLease()) ?? {};
      if (adapterPid) signalIfRunning(adapterPid, "SIGKILL");
      await until("it has gone", async () => !(await liveLease()));
    },
  };
  async function stateOf() {
    const [lease, row] = [await liveLease(), await controller.findSession(handle.sessionKey)];
    if (!lease?.adapterPid) return "resting";
    if (lease.state === "closing") return "stopping";
    if (row.leaseId !== lease.leaseId) return "starting";
    return row.busy ? "busy" : "idle";
  }
  scene.defer(async () => (gate.resolve(), await events.exit()));
  return {
    events,
    reach: (state) => until(`it is ${state}`, async () => (await stateOf()) === state),
  };
}

describe("the manual's table of a session's states", { ...UNIX, concurrency: 3 }, () => {
  test("has every state", () => {
    assert.deepEqual([...new Set(transitions.map(({ from }) => from))], Object.keys(ROUTES));
  });

  for (const { from, event, to } of transitions) {
    test(`${from}: ${event} → ${to}`, async (t) => {
      const { events, reach } = await openSlowSession(t);
      for (const step of ROUTES[from]) await events[step]();
      await reach(from);
      await events[event]();
      await reach(to);
    });
  }
});
