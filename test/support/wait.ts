import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

/** Polls until the check gives something truthy, and returns that. */
export async function until(what, check, timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await check();
    if (value) return value;
    assert.ok(performance.now() < deadline, `gave up waiting until ${what}`);
    await setTimeout(25);
  }
}
