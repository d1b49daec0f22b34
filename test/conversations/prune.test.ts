import assert from "node:assert/strict";
import { existsSync, readFileSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { addSessionStores, prune } from "../../conversations/index.ts";
import { openStateDir } from "../../leases/internal.ts";
import { plantLease, write } from "../controller/state-files.ts";
import { openSession } from "../support/open-session.ts";

async function closedSession(t) {
  const { scene, controller, handle } = await openSession(t);
  await controller.closeSession({ handle });
  const state = addSessionStores(openStateDir(scene.stateDir), []);
  const text = readFileSync(state.records.pathOf(handle.sessionKey), "utf8");
  return { state, text, copyAs: (key) => text.replaceAll(handle.sessionKey, key) };
}

test("prune removes what a write that was cut off has left, and no write under way", async (t) => {
  const { state, text, copyAs } = await closedSession(t);
  const draft = (name, content) =>
    dirname(write(join(state.path, "sessions", `acpx-write-${name}`, "record.json"), content));
  const removed = [
    draft("whole", text),
    draft("half", text.slice(0, 200)),
    write(join(state.path, "archive", "discarded", "one.json.123"), text),
    draft("old", copyAs("other")),
  ];
  utimesSync(removed.at(-1), 0, 0);
  const underWay = draft("new", copyAs("other"));

  await prune(state, { closedBefore: Date.now(), dryRun: true });
  assert.ok(removed.every(existsSync));
  await prune(state, { closedBefore: Date.now() });
  assert.deepEqual([...removed, underWay].filter(existsSync), [underWay]);
});

test("prune reads the leases once, and again when one is added", async (t) => {
  const { state, copyAs } = await closedSession(t);
  for (let n = 10; n < 60; n++)
    write(join(state.path, "sessions", `old-${n}.json`), copyAs(`old-${n}`));
  const reads = t.mock.method(state.leases, "unfinished");
  utimesSync(state.leases.folder, 0, 0);
  function isInUse(key) {
    if (key === "old-20") plantLease(state.path, { leaseId: "new", sessionKey: "old-50" });
    return false;
  }
  await prune(state, { closedBefore: Date.now(), isInUse });
  assert.equal(reads.mock.callCount(), 2);
  assert.deepEqual(
    (await state.records.all()).map(({ sessionKey }) => sessionKey),
    ["old-50"],
  );
});
