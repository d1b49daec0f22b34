/** On macOS, whether the wrapper follows a quick double fork is a race. test/darwin/ rigs it both ways. */
import assert from "node:assert/strict";
import { findRoster } from "../darwin/rosters.ts";
import { until } from "./wait.ts";
import { isRunning, processesNaming } from "./witness.ts";

/** Call it before the ending. Resolves to a check, for afterwards, of what holds whoever won. */
export async function watchRace(t, scene) {
  const daemon = await scene.grown();
  const wasFollowed = (await findRoster(daemon)) !== undefined;
  return async () => {
    const survivors = await scene.survivors();
    t.diagnostic(`followed: ${wasFollowed}; left: ${survivors.join(", ") || "nothing"}`);
    assert.ok(!(wasFollowed && (await isRunning(daemon))), "the wrapper had followed it");
    const adapter = scene.agent().join(" ");
    await until("the adapter is gone", async () => (await processesNaming(adapter)).length === 0);
  };
}
