import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { killBoth } from "../support/host.ts";
import { ENDINGS, grow } from "../support/parent.ts";
import { WRAPPER } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { runPrompt, session } from "../support/sessions.ts";
import { adapterFor, SHAPES } from "../support/shapes.ts";
import { TINI } from "./wrapper.ts";

/** Longer than any peer's own ladder of signals. */
const PATIENCE_MS = 4000;

const HOST_ENDINGS = [
  { name: "close", end: ({ host, handle }) => host.call("closeSession", { handle }) },
  { name: "the host is killed", end: ({ host }) => host.kill() },
  { name: "its child is killed", end: ({ rootPid }) => process.kill(rootPid, "SIGKILL") },
  {
    name: "both are killed, then a start-up",
    end: ({ host, rootPid, restart }) => killBoth(host, { rootPid }).then(restart),
  },
];

const underParent = (front) => ({
  endings: ENDINGS,
  grow: (scene, row) => grow(scene, row, front, {}),
});

const underHost = (plain) => ({
  endings: HOST_ENDINGS,
  async grow(scene, row) {
    const options = { plain, graceMs: 1000, agents: { mock: adapterFor(scene, row) } };
    const host = await scene.host(options);
    const handle = await host.call("ensureSession", session("key"));
    await host.call("say", handle, runPrompt(scene.shape(row.shape)));
    await scene.grown();
    const rootPid = JSON.parse(
      readFileSync(join(scene.stateDir, "sessions", "key.json"), "utf8"),
    ).pid;
    const restart = async () =>
      (await scene.host(options)).call(
        plain ? "ensureSession" : "reapStartupOrphans",
        plain ? session("key") : {},
      );
    return { host, handle, rootPid, restart };
  },
});

const PEERS = {
  "bare Node": underParent([]),
  tini: underParent(TINI),
  wrapper: underParent([WRAPPER, "--"]),
  "plain ACPX": underHost(true),
  controller: underHost(false),
};

export async function containment() {
  for (const [name, peer] of Object.entries(PEERS)) {
    console.log(
      `\nContainment under ${name}, when: ${peer.endings.map((ending) => ending.name).join(" | ")}`,
    );
    const all = [];
    for (const row of SHAPES) {
      const cleared = await Promise.all(peer.endings.map((ending) => isCleared(peer, row, ending)));
      console.log(
        `  ${row.name.padEnd(50)}${cleared.map((ok) => (ok ? "gone  " : "LEAK  ")).join("")}`,
      );
      all.push(...cleared);
    }
    console.log(`  ${all.filter(Boolean).length} of ${all.length} leave nothing`);
  }
}

function isCleared(peer, row, ending) {
  return withScene(async (scene) => {
    await ending.end(await peer.grow(scene, row));
    for (
      const deadline = performance.now() + PATIENCE_MS;
      performance.now() < deadline;
      await setTimeout(400)
    ) {
      // A plain parent has the adapter's command in its own, and exits with its child.
      if ((await scene.survivors()).length === 0) return true;
    }
    return false;
  });
}
