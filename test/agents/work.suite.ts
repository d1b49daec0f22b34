// Run by run.ts, in the sandbox.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { shellLine } from "../support/shell.ts";
import { until } from "../support/wait.ts";
import { openAgent, SLOW_MS } from "./agent.ts";
import { CLAUDE } from "./vendors.ts";

const PERIOD_SECONDS = 4;
const BUILD = `use Time::HiRes "time"; my $end = time + ${3 * PERIOD_SECONDS}; 1 while time < $end`;

describe("a real agent at work", () => {
  test("Claude finishes a background build of three idle periods, acts on it, and is released", async (t) => {
    const { scene, host, say, lease } = await openAgent(t, CLAUDE);
    const report = join(scene.folder, "report");
    await say(
      "Build it in the background.",
      { shell: shellLine(["perl", "-e", BUILD]), input: { run_in_background: true } },
      { text: "It has started." },
      { shell: shellLine(["touch", report]) },
      { text: "The build passed." },
    );
    await host.call("configure", { idleTimeoutMs: PERIOD_SECONDS * 1000 });
    const ending = await until("it is released", async () => (await lease()).ending, SLOW_MS);
    assert.deepEqual([ending.cause, existsSync(report)], ["idle", true]);
    const output = (await host.call("events")).filter(({ type }) => type === "output");
    assert.equal(output.map(({ text }) => text).join(""), "The build passed.");
  });
});
