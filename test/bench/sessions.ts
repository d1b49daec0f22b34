import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createSupervisor } from "acpx-lifecycle/leases";
import { execa } from "execa";
import { plainAcpx } from "../fixtures/plain-acpx.mjs";
import { fixture } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { compare, longestStall, medians, report, reportPairs, sample, timed } from "./measure.ts";

const ROUNDS = 21;
const AT_ONCE = 50;

export function sessions() {
  return withPeers(async (peers) => {
    const single = await sample(ROUNDS, peers, (peer, round) =>
      openAndClose(peer, [`key-${round}`]),
    );
    reportPairs("One session", Object.keys(peers), [
      ["`ensureSession`", medians(single, "open")],
      ["`closeSession`", medians(single, "close")],
      ["One short terminal command", await timeTerminals(peers)],
    ]);
  });
}

export function turns() {
  return withScene(async (scene) => {
    const peers = {
      "Plain ACPX": plainAcpx(scene.options({ stateDir: join(scene.folder, "plain") })),
      Controller: await scene.controller({ lateOutputMs: 0 }),
    };
    const handles = new Map();
    for (const peer of Object.values(peers)) handles.set(peer, await peer.ensureSession(session()));
    const times = await compare(ROUNDS, peers, (peer) =>
      timed(() => say(peer.runtime, handles.get(peer), "note a")),
    );
    reportPairs("One turn", Object.keys(peers), [
      ["A trivial turn, with `lateOutputMs: 0`", times],
    ]);
    for (const [peer, handle] of handles) await peer.closeSession({ handle });
  });
}

export function atOnce() {
  return withPeers(async (peers) => {
    const many = await sample(3, peers, async (peer, round) => {
      const keys = Array.from({ length: AT_ONCE }, (_, n) => `key-${round}-${n}`);
      let times;
      const stall = await longestStall(async () => (times = await openAndClose(peer, keys)));
      return { ...times, stall };
    });
    reportPairs(`${AT_ONCE} sessions at once`, Object.keys(peers), [
      ["Opening them", medians(many, "open")],
      ["Closing them", medians(many, "close")],
      ["Longest stall of the event loop meanwhile", medians(many, "stall")],
    ]);
  });
}

function withPeers(use) {
  return withScene(async (scene) => {
    const agents = {
      mock: scene.agent(),
      timing: [process.execPath, fixture("terminal-agent.mjs")],
    };
    const options = { agents, terminal: true, permissionMode: "approve-all", graceMs: 1000 };
    await use({
      "Plain ACPX": plainAcpx(scene.options({ ...options, stateDir: join(scene.folder, "plain") })),
      Controller: await scene.controller(options),
    });
  });
}

async function openAndClose(peer, keys) {
  let handles;
  const open = await timed(async () => {
    handles = await Promise.all(keys.map((key) => peer.ensureSession(session(key))));
  });
  const close = await timed(() =>
    Promise.all(handles.map((handle) => peer.closeSession({ handle }))),
  );
  return { open, close };
}

function timeTerminals(peers) {
  return compare(3, peers, async (peer, round) => {
    const handle = await peer.ensureSession(session(`terminal-${round}`, { agent: "timing" }));
    const elapsed = Number(await say(peer.runtime, handle, "go"));
    await peer.closeSession({ handle });
    return elapsed;
  });
}

export function supervisor() {
  return withScene(async (scene) => {
    const host = await createSupervisor({ stateDir: scene.stateDir });
    scene.defer(() => host.shutdown());
    const peers = {
      "`node -e 0`": () => timed(() => once(spawn(process.execPath, ["-e", "0"]), "exit")),
      async Supervisor() {
        let tree;
        const elapsed = await timed(async () => {
          tree = await host.spawn("sh", ["-c", "echo; exec cat"]);
          await once(tree.stdout, "data");
        });
        await tree.stop();
        return elapsed;
      },
    };
    reportPairs("Supervisor", Object.keys(peers), [
      ["`spawn` to the first byte", await compare(101, peers, (run) => run())],
    ]);
    const whole = {
      "node -e 0": () => once(spawn(process.execPath, ["-e", "0"]), "close"),
      child_process: () => once(spawn("true"), "close"),
      execa: () => execa("true"),
      supervisor: async () => (await host.spawn("true")).ended,
    };
    report(
      "A short command, from spawn to its end",
      await compare(101, whole, timed),
      "ms",
      "node -e 0",
    );
  });
}
