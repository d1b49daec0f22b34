import assert from "node:assert/strict";
import {
  closeSync,
  existsSync,
  openSync,
  readdirSync,
  renameSync,
  watch,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openGateway } from "./gateway.ts";
import { assertAllDie, openScene } from "./scene.ts";

const SCAN_MS = 500;

/** Holds each `.json` file of a folder open for a while as soon as it changes, as a scanner does. */
function scan(scene, folder) {
  const scanned = new Set();
  const held = new Map();
  function release(name) {
    clearTimeout(held.get(name).timer);
    closeSync(held.get(name).fd);
    held.delete(name);
  }
  const watcher = watch(folder, (_, name) => {
    if (!name?.endsWith(".json") || held.has(name) || !existsSync(join(folder, name))) return;
    const fd = openSync(join(folder, name));
    held.set(name, { fd, timer: setTimeout(release, SCAN_MS, name) });
    scanned.add(name);
  });
  scene.atEnd(() => (watcher.close(), [...held.keys()].forEach(release)));
  return scanned;
}

test("twin: a file that is open cannot be replaced", async (t) => {
  const { folder } = await openScene(t);
  const [path, draft] = [join(folder, "lease"), join(folder, "draft")];
  for (const file of [path, draft]) writeFileSync(file, "");
  const fd = openSync(path);
  assert.throws(() => renameSync(draft, path), { code: "EPERM" });
  closeSync(fd);
});

test("a session opens, talks and closes while a scanner keeps opening its files", async (t) => {
  const scene = await openScene(t, "alone");
  const { controller, stateDir, open, ask, events, states } = await openGateway(scene);
  await controller.closeSession({ handle: await open("makes the folders") });
  await scene.meet("adapter");
  const scans = ["leases", "sessions"].map((folder) => scan(scene, join(stateDir, folder)));

  const handle = await open();
  assert.deepEqual(await ask(handle, "hello"), { reply: "echo: hello", status: "completed" });
  await controller.closeSession({ handle });
  await assertAllDie([await scene.meet("adapter")]);

  assert.ok(scans.every(({ size }) => size > 0));
  assert.deepEqual(await states(), ["closed", "closed"]);
  assert.deepEqual(
    events.filter(({ type }) => type === "problem"),
    [],
  );
  assert.deepEqual(readdirSync(join(stateDir, "leases")), ["finished"]);
});
