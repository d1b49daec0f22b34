/** What needs no cgroup. The rest is in `test/systemd/`. */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { intervalFor } from "../../leases/limits/pace.ts";
import { isCgroupOf } from "../../platform/linux/cgroups/divide.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { LINUX } from "../support/systems.ts";

describe("limits without a cgroup", LINUX, () => {
  test("a tree over maxProcesses is stopped, and one that is at it is not", async (t) => {
    const scene = createScene(t);
    const supervisor = await scene.supervisor({ maxProcesses: 32 });
    const forking = (forks) =>
      supervisor.spawn("perl", [fixture("eater.pl"), scene.treeFolder, "0", String(forks)]);
    const [full, over] = [await forking(31), await forking(32)];

    const { cause, stoppedBy, reason } = await over.ended;
    assert.deepEqual([cause, stoppedBy], ["stopped", "maxProcesses"]);
    assert.equal(reason, "it had 33 processes, and maxProcesses is 32");
    assert.equal((await full.stop()).trees[0].ending.cause, "closed");
    assert.deepEqual(await scene.survivors(), []);
  });

  test("ACPX_LIFECYCLE_CGROUPS=off means sampling, and containment says so", async (t) => {
    const supervisor = await createScene(t).supervisor({ maxMemoryBytes: 2 ** 30 });
    assert.deepEqual(supervisor.containment.limits, {
      enforcedBy: "sampling",
      reason: 'ACPX_LIFECYCLE_CGROUPS is "off"',
      remedy: "Unset it.",
    });
  });

  test("the path in a lease is acted on only if it is that lease's own cgroup", (t) => {
    const own = "/sys/fs/cgroup/a.service/acpx-lease-1";
    assert.equal(isCgroupOf("1", own), false);
    t.after(() => (process.env.ACPX_LIFECYCLE_CGROUPS = "off"));
    delete process.env.ACPX_LIFECYCLE_CGROUPS;
    assert.equal(isCgroupOf("1", own), true);
    for (const path of [
      "/sys/fs/cgroup/a.service",
      "/sys/fs/cgroup/a.service/acpx-lease-2",
      "/sys/fs/cgroup/../../../tmp/acpx-lease-1",
      "/sys/fs/cgroups/acpx-lease-1",
    ]) {
      assert.equal(isCgroupOf("1", path), false, path);
    }
  });
});

for (const { session, share, perSecond, intervalMs } of [
  { session: "is idle and far from its limit", share: 0.4, perSecond: 0, intervalMs: 2500 },
  { session: "shrinks", share: 0.4, perSecond: -0.1, intervalMs: 2500 },
  { session: "is nearer its limit", share: 0.8, perSecond: 0, intervalMs: 1000 },
  { session: "sits at its limit", share: 0.99, perSecond: 0, intervalMs: 500 },
  { session: "grows", share: 0.2, perSecond: 0.1, intervalMs: 1000 },
  { session: "grows near its limit", share: 0.95, perSecond: 0.1, intervalMs: 100 },
]) {
  test(`a session that ${session} is sampled every ${intervalMs} ms`, () => {
    assert.equal(intervalFor(share, perSecond / 1000), intervalMs);
  });
}
