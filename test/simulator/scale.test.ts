import assert from "node:assert/strict";
import { test } from "node:test";
import { verifyLease } from "../../leases/proof/verify.ts";
import { inWorld } from "./world.ts";

test("judging ten times as many trees takes ten times as many looks at leases and processes", async () => {
  const looks = [];
  for (const trees of [20, 200]) {
    await inWorld(async (world) => {
      for (let n = 0; n < trees; n++) {
        const { root, adapter } = world.launch({ id: `tree-${n}` });
        world.daemon(`daemon-${n}`, adapter);
        if (n % 2) world.exit(root);
      }
      const evidence = await world.observer.observe({ detailsSince: "0", leases: world.leases });
      let count = 0;
      for (const object of [...world.leases, ...evidence.table.all]) {
        for (const [field, value] of Object.entries(object)) {
          Object.defineProperty(object, field, { get: () => (count++, value) });
        }
      }
      const verdicts = world.leases.map((lease) => verifyLease(lease, evidence));
      assert.ok(verdicts.every(({ answer }) => answer === "ours"));
      looks.push(count);
    });
  }
  assert.ok(looks[1] <= looks[0] * 10.5, looks.join(" became "));
});
