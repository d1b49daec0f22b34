// Run by run.ts, in the sandbox.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { statesOf } from "../support/sessions.ts";
import { shellLine } from "../support/shell.ts";
import { until } from "../support/wait.ts";
import { signalIfRunning, treeOf } from "../support/witness.ts";
import { openAgent, SLOW_MS } from "./agent.ts";
import { CLAUDE, CODEX } from "./vendors.ts";

const PERIOD_SECONDS = 4;
const BUILD = `use Time::HiRes "time"; my $end = time + ${3 * PERIOD_SECONDS}; 1 while time < $end`;

describe("a real agent at work", { concurrency: 2 }, () => {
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

  for (const [vendor, detail] of [
    [CLAUDE, /Session not found|process exited|session has ended/i],
    [CODEX, /Connection is disposed|process has exited/],
  ]) {
    test(`${vendor.name} outlives its model's refusals, and recovers from its engine's death`, async (t) => {
      const { model, host, say, lease } = await openAgent(t, vendor);
      await say("The word is marmalade.", { text: "Noted." });
      for (const [status, type] of [
        [429, "rate_limit_error"],
        [400, "invalid_request_error"],
      ]) {
        model.refuseWith({ status, error: { type, message: "Not now" } });
        for (const text of ["More.", "Please."])
          assert.match(await say(text).catch(String), /Not now|429/);
      }
      model.refuseWith();
      assert.deepEqual(statesOf(await host.call("listLeases")), ["open"]);

      const { rootPid, adapterPid } = await lease();
      const engines = (await treeOf(rootPid)).filter(({ name }) => name === vendor.name);
      assert.ok(engines.length > 0);
      // Claude also runs its program for a moment, to check its login.
      for (const { pid } of engines) signalIfRunning(pid, "SIGKILL");
      // Codex's adapter crashes if it writes to an engine whose end it has yet to hear of.
      const launchers = engines.map(({ ppid }) => ppid).filter((pid) => pid !== adapterPid);
      await until("its engine has been collected", () =>
        [...engines.map(({ pid }) => pid), ...launchers].every(
          (pid) => !existsSync(`/proc/${pid}`),
        ),
      );
      await assert.rejects(say("Hello?"), detail);
      await assert.rejects(say("Hello?"), /being replaced/);

      const asked = model.requests.length;
      assert.match(await say("What was it?", { text: "A jam." }), /A jam\.$/);
      assert.match(model.lastConversation(), /marmalade.*What was it/);
      assert.equal(model.requests.length, asked + 1);
      const [first, ...others] = await host.call("listLeases");
      assert.deepEqual([/internal errors/.test(first.ending.reason), others.length], [true, 1]);
    });
  }
});
