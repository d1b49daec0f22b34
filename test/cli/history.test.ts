import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { drawDuration, parseTime } from "../../cli/time.ts";
import { openSession } from "../support/open-session.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { cliIn, settledSnapshot, snapshot } from "./support.ts";

describe("acpx-lifecycle history", LINUX, () => {
  test("lists endings newest first, picks among them, and shows one lease's stderr", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t);
    await tell("a");
    await assert.rejects(tell("exit 7 last \x1b[2Jwords\rfake\nsecond line"));
    await tell("b");
    await cliIn(scene, "stop", handle.sessionKey, "--reason", "wedged\nforged");
    const other = await controller.ensureSession(session("other"));
    await controller.closeSession({ handle: other, reason: "done" });
    await say(controller.runtime, await controller.ensureSession(session("running")), "a");
    const [crashed, stopped] = await controller.listLeases();

    const before = await settledSnapshot(scene.stateDir);
    const history = async (...args) => (await cliIn(scene, "history", ...args)).stdout;
    const causes = async (...args) =>
      JSON.parse(await history("--json", ...args)).leases.map(({ ending }) => ending.cause);
    assert.deepEqual(await causes(), ["closed", "stopped", "exited"]);
    assert.deepEqual(await causes(handle.sessionKey), ["stopped", "exited"]);
    assert.deepEqual(await causes("running"), []);
    assert.deepEqual(await causes("--failed"), ["exited"]);
    assert.deepEqual(await causes("--since", "1h", "-n", "1"), ["closed"]);
    assert.deepEqual(await causes("--since", new Date(stopped.endedAt).toISOString()), [
      "closed",
      "stopped",
    ]);

    const text = await history();
    assert.match(text, /^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d {2}other {2}lease \w{8}, ran for \d/);
    assert.match(text, /stop\): wedged\\u000aforged \(it exited with code 143\)$/m);
    assert.match(text, /peak \d+ MiB, stderr kept\n {2}it exited with code 7$/m);
    assert.match(await history("--limit", "1"), /^2 more\./m);
    for (const all of [text, await history("--json")]) assert.ok(!all.includes("words"));

    const one = await history(crashed.leaseId.slice(0, 8));
    assert.ok(
      one.includes("│ exit 7 last \\u001b[2Jwords\\u000dfake\n  │ second line\nIn total"),
      one,
    );
    assert.deepEqual(snapshot(scene.stateDir), before);
  });

  test("says whether a spared process has ended since", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t);
    const daemon = ["perl", fixture("eater.pl"), scene.treeFolder, "0"];
    const pid = Number(await tell(runPrompt(["env", "ACPX_LIFECYCLE_KEEP=1", ...daemon])));
    await until("it runs", () => existsSync(join(scene.treeFolder, `hog.${pid}`)));
    await controller.closeSession({ handle });
    const history = async (...args) => (await cliIn(scene, "history", ...args)).stdout;
    const spared = async () => JSON.parse(await history("--json")).leases[0].spared;

    assert.deepEqual(await spared(), [{ pid, name: "perl", hasEnded: false }]);
    assert.match(await history(), /^ {2}left running on purpose: perl/m);
    process.kill(pid, "SIGKILL");
    await until("it is gone", async () => (await spared())[0].hasEnded);
    assert.match(await history(), /^ {2}spared, but ended since: perl/m);
    assert.doesNotMatch(await history(), /left running/);
  });

  for (const { args, exitCode, error } of [
    { args: ["nobody"], exitCode: 1, error: /No session has the key "nobody"/ },
    { args: ["--since", "5"], exitCode: 2, error: /such as 30m/ },
    { args: ["--since", "2026-13-01"], exitCode: 2, error: /such as 30m/ },
    { args: ["--limit", "0"], exitCode: 2, error: /above 0/ },
  ]) {
    test(`"${args.join(" ")}" fails with ${exitCode}`, async (t) => {
      const result = await cliIn({ stateDir: createScene(t).folder }, "history", ...args);
      assert.equal(result.exitCode, exitCode);
      assert.match(result.stderr, error);
    });
  }

  test("a date is local, and a length has two units", () => {
    assert.equal(parseTime("2026-03-01"), new Date(2026, 2, 1).getTime());
    assert.equal(parseTime("2026-03-01 22:05"), new Date(2026, 2, 1, 22, 5).getTime());
    assert.deepEqual([-5, 999, 59_999, 200_000, 3_600_000, 187_200_000].map(drawDuration), [
      "0s",
      "0s",
      "59s",
      "3m 20s",
      "1h",
      "2d 4h",
    ]);
  });
});
