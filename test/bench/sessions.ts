import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { plainAcpx } from "../fixtures/plain-acpx.mjs";
import { withScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { compare, report, timed } from "./measure.ts";

const ROUNDS = 41;

export function sessions() {
  return withScene(async (scene) => {
    const peers = {
      "plain ACPX": plainAcpx(scene.options({ stateDir: join(scene.folder, "plain") })),
      controller: await scene.controller(),
      "controller, 10,000 finished leases": await withFinishedLeases(scene, 10_000),
    };
    const ensure = await compare(ROUNDS, peers, async (peer, round) => {
      let handle;
      const elapsed = await timed(
        async () => (handle = await peer.ensureSession(session(`ensure-${round}`))),
      );
      await peer.closeSession({ handle });
      return elapsed;
    });
    report("ensureSession, on a trivial Node agent", ensure, "ms", "plain ACPX");

    const close = await compare(ROUNDS, peers, async (peer, round) => {
      const handle = await peer.ensureSession(session(`close-${round}`));
      return timed(() => peer.closeSession({ handle }));
    });
    report("closeSession, on an adapter that exits at EOF", close, "ms", "plain ACPX");
  });
}

async function withFinishedLeases(scene, count) {
  const stateDir = join(scene.folder, "crowded");
  const controller = await scene.controller({ stateDir, maxFinishedLeases: 2 * count });
  await controller.closeSession({ handle: await controller.ensureSession(session()) });
  const [{ leaseId }] = await controller.listLeases();
  const pathOf = (id) => join(stateDir, "leases", "finished", `${id}.json`);
  const text = readFileSync(pathOf(leaseId), "utf8");
  for (let made = 1; made < count; made++) {
    const id = randomUUID();
    writeFileSync(pathOf(id), text.replace(leaseId, id));
  }
  return controller;
}
