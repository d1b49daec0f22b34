import assert from "node:assert/strict";
import { join } from "node:path";
import { reapState } from "acpx-lifecycle";
import { createAgentToAgentPolicy } from "acpx-lifecycle/visibility";
import { execa } from "execa";
import { plantOldSessions } from "../support/old-sessions.ts";
import { inPackage } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { compare, reportPairs, timed } from "./measure.ts";

const PARENT = "agent:main:main";

export function age() {
  return withScene(async (scene) => {
    const peers = {
      "200 sessions": await withOldSessions(scene, 200),
      "20,000 sessions": await withOldSessions(scene, 20_000),
    };
    const time = (rounds, action) => compare(rounds, peers, (peer) => timed(peer[action]));
    reportPairs("At any age", Object.keys(peers), [
      ["`findSession` of an unknown key, the first time", await time(1, "find")],
      ["`findSession` of an unknown key", await time(101, "find")],
      ["`reapStartupOrphans` with nothing to do", await time(21, "reap")],
      ["`reapState` with nothing to do", await time(21, "reapState")],
      ["`ps`", await time(7, "ps")],
      ["Listing them all for a requester", await time(3, "list")],
    ]);
  });
}

async function withOldSessions(scene, count) {
  const stateDir = join(scene.folder, String(count));
  await plantOldSessions(scene, count, { stateDir, owner: { spawnedBy: PARENT } });
  const controller = await scene.controller({ stateDir, maxFinishedLeases: count });
  const sessions = controller.sessionsFor({
    requesterSessionKey: PARENT,
    visibility: "tree",
    a2aPolicy: createAgentToAgentPolicy({ enabled: false }),
  });
  return {
    find: async () => assert.equal(await controller.findSession("unknown"), undefined),
    reap: async () => assert.deepEqual(await controller.reapStartupOrphans(), { trees: [] }),
    reapState: async () => assert.deepEqual(await reapState({ stateDir }), { trees: [] }),
    ps: () =>
      execa(process.execPath, [inPackage("dist/cli/main.js"), "ps", "--state-dir", stateDir]),
    // Those that plain ACPX wrote have no owner.
    list: async () => assert.equal((await sessions.list()).length, count / 2 + 1),
  };
}
