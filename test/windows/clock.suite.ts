import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { loadPlatform } from "../../platform/index.ts";
import { openGateway } from "./gateway.ts";
import { assertAllDie, assertAllLive, eventually, openScene } from "./scene.ts";

const CLOCK = process.env.FAKETIME_TIMESTAMP_FILE;
const OWN_CLOCK = { skip: !CLOCK && "only Wine has a clock that a test may set" };
const HOUR_MS = 3_600_000;
const platform = await loadPlatform();

/** Resolves once new processes are dated this many hours before the true time. */
function setClockBack(hours) {
  writeFileSync(CLOCK, `-${hours}h\n`);
  return eventually("the clock is set", async () => {
    const shell = spawn(process.env.ComSpec, ["/d"], { stdio: ["pipe", "ignore", "ignore"] });
    const { birth } = await platform.find(shell.pid);
    shell.kill();
    return Math.round((Date.now() - platform.timeOf(birth)) / HOUR_MS) === hours;
  });
}

test("after the clock is set back, a session opens, is proven and ends", OWN_CLOCK, async (t) => {
  const scene = await openScene(t);
  const bystander = await scene.startBystander();
  const { controller, open, ask, states } = await openGateway(scene);
  scene.atEnd(() => setClockBack(0));
  await setClockBack(1);

  const handle = await open();
  const tree = await scene.meetTree();
  assert.equal((await ask(handle, "hello")).reply, "echo: hello");
  const [lease] = await controller.listLeases();
  const { processes } = await controller.verifyOwnedTree(lease);
  for (const { pid } of tree) assert.ok(processes.some((member) => member.pid === pid));

  const table = await platform.list({ detailsSince: (await platform.find(process.pid)).birth });
  assert.equal(table.parentOf(table.at(lease.rootPid)).pid, process.pid);
  assert.ok(table.at(lease.rootPid).details.argv);

  await controller.closeSession({ handle });
  await assertAllDie(tree);
  await assertAllLive([bystander]);
  assert.deepEqual(await states(), ["closed"]);
});
