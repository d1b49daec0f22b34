import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { createScene } from "../support/scene.ts";
import { say, session, statesOf } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { plantLease, write } from "./state-files.ts";

const daysAgo = (days) => Date.now() - days * 86_400_000;
const idsOf = (subjects) => subjects.map(({ leaseId }) => leaseId).sort();
const expiredIn = ({ events }) => idsOf(events.filter(({ type }) => type === "expired"));

function age(path) {
  utimesSync(path, new Date(daysAgo(1)), new Date(daysAgo(1)));
  return path;
}

test("finished leases expire seven days after they ended", async (t) => {
  const scene = createScene(t);
  for (const state of ["closed", "lost"]) {
    for (const days of [6, 8]) {
      const times = { startedAt: daysAgo(30), endedAt: daysAgo(days) };
      plantLease(scene.stateDir, { leaseId: `${state}-${days}`, state, ...times });
    }
  }
  const controller = await scene.controller();
  await controller.reapStartupOrphans({ dryRun: true });
  assert.equal((await controller.listLeases()).length, 4);

  await controller.reapStartupOrphans();
  assert.deepEqual(idsOf(await controller.listLeases()), ["closed-6", "lost-6"]);
  assert.deepEqual(expiredIn(scene), ["closed-8", "lost-8"]);
});

test("the cap keeps the leases that ended last, and counts no unfinished one", async (t) => {
  const scene = createScene(t);
  plantLease(scene.stateDir, { leaseId: "open" });
  for (const days of [1, 2, 3, 4]) {
    const times = { startedAt: daysAgo(10 - days), endedAt: daysAgo(days) };
    plantLease(scene.stateDir, { leaseId: `day-${days}`, state: "closed", ...times });
  }
  const controller = await scene.controller({ maxFinishedLeases: 2 });
  await controller.reapStartupOrphans();

  assert.deepEqual(idsOf(await controller.listLeases()), ["day-1", "day-2", "open"]);
});

test("an unverifiable lease waits out the retention window, then expires unsignalled", async (t) => {
  const scene = createScene(t);
  for (const days of [6, 8]) {
    plantLease(scene.stateDir, { leaseId: `day-${days}`, startedAt: daysAgo(days) });
  }
  const controller = await scene.controller();
  const { trees } = await controller.reapStartupOrphans();

  assert.deepEqual(
    trees.map(({ outcome }) => outcome),
    ["left", "left"],
  );
  assert.deepEqual(statesOf(await controller.listLeases()), ["open"]);
  assert.deepEqual(expiredIn(scene), ["day-8"]);
});

test("a live host's lease never expires", async (t) => {
  const scene = createScene(t);
  const first = await scene.controller({ retentionMs: 0 });
  const handle = await first.ensureSession(session());
  await first.reapStartupOrphans();
  await (await scene.controller({ retentionMs: 0 })).reapStartupOrphans();

  assert.deepEqual(statesOf(await first.listLeases()), ["open"]);
  assert.equal(await say(first.runtime, handle, "hello"), "hello;");
});

for (const { by, options, remaining } of [
  { by: "age", options: { retentionMs: 100 }, remaining: 0 },
  { by: "the cap", options: { maxFinishedLeases: 1 }, remaining: 1 },
]) {
  test(`a long-running host expires leases by ${by}, with no reap`, async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller(options);
    for (const key of ["a", "b", "c"]) {
      await controller.closeSession({ handle: await controller.ensureSession(session(key)) });
    }
    await until("they have expired", () => expiredIn(scene).length === 3 - remaining);
    assert.equal((await controller.listLeases()).length, remaining);
  });
}

test("unused builds and abandoned drafts are removed, and nothing else", async (t) => {
  const scene = createScene(t);
  const controller = await scene.controller();
  const inState = (...parts) => join(scene.stateDir, ...parts);
  const build = (name) => dirname(write(inState("wrappers", name, "acpx-wrapper"), ""));
  const [inUse, ofExpired] = [build("a".repeat(16)), build("b".repeat(16))];
  plantLease(scene.stateDir, { leaseId: "open", wrapperPath: join(inUse, "acpx-wrapper") });
  plantLease(scene.stateDir, {
    ...{ leaseId: "expired", state: "closed", endedAt: daysAgo(8) },
    wrapperPath: join(ofExpired, "acpx-wrapper"),
  });

  const kept = {
    "the current build": age(dirname(controller.containment.wrapperPath)),
    "a build that a lease names": age(inUse),
    "a build that another host has just installed": build("c".repeat(16)),
    "a folder of the user's": age(build("my-scripts")),
    "a write that is under way": write(inState("leases", "new.json.123"), ""),
    "a backup of the user's": age(write(inState("leases", "old.json.bak"), "")),
  };
  const removed = {
    "an expired lease's build": age(ofExpired),
    "a copy that was cut off": age(write(`${inUse}.${randomUUID()}`, "")),
    "a lease write that was cut off": age(write(inState("leases", "old.json.456"), "")),
    "an owner write that was cut off": age(write(inState("owners", "old.json.789"), "")),
  };
  await controller.reapStartupOrphans();

  const left = Object.entries({ ...kept, ...removed }).filter(([, path]) => existsSync(path));
  assert.deepEqual(Object.fromEntries(left), kept);
});
