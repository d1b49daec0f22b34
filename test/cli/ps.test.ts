import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { execa } from "execa";
import { createSupervisor } from "acpx-lifecycle/leases";
import { openSession } from "../support/open-session.ts";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { cliIn } from "./support.ts";

const HOG = '$x = "x" x $ARGV[1]; open F, ">", "$ARGV[0]/ready"; print F $$; close F; sleep 100';
const keysIn = (text) => text.match(/^agent:\S+/gm);

describe("acpx-lifecycle ps", LINUX, () => {
  test("says who is busy, sorts by memory, and filters by key", async (t) => {
    const { scene, controller, hang } = await openSession(t);
    const [small, large] = ["agent:main:acp:one", "agent:main:acp:one-more"];
    const handle = await controller.ensureSession(session(large));
    await say(
      controller.runtime,
      handle,
      runPrompt(["perl", "-e", HOG, scene.treeFolder, "100000000"]),
    );
    await scene.grown();
    await hang();
    const ps = async (...args) => (await cliIn(scene, "ps", ...args)).stdout;

    const text = await ps("--sort", "memory");
    assert.deepEqual(keysIn(text), [large, small]);
    assert.match(text, /^\S+more {2}agent main, idle for \d.*, \d{3} MiB, .* 3 processes$/m);
    assert.match(text, /^\S+one {2}agent main, busy for \d.* 2 processes$/m);
    assert.match(text, /^2 sessions, with 5 processes using \d+ MiB\.$/m);
    const { sessions } = JSON.parse(await ps("--sort", "memory", "--json"));
    assert.deepEqual(
      sessions.map(({ key }) => key),
      [large, small],
    );

    assert.deepEqual(keysIn(await ps(small)), [small]);
    assert.deepEqual(keysIn(await ps("acp:one")).sort(), [small, large]);
    assert.deepEqual(JSON.parse(await ps("other", "--json")).trees, []);
  });

  test("gives the totals of a supervisor's tree, which has no session", async (t) => {
    const scene = createScene(t);
    const supervisor = await createSupervisor({ stateDir: scene.stateDir });
    scene.defer(() => supervisor.shutdown());
    await supervisor.spawn("cat", [], { key: "mcp:files" });
    assert.match((await cliIn(scene, "ps")).stdout, /^mcp:files {2}\d+ MiB, .* 2 processes$/m);
  });

  test("--watch redraws a terminal until Ctrl-C, and refuses a pipe", async (t) => {
    const { scene, hang } = await openSession(t);
    const env = { NODE: process.execPath, CLI, STATE: scene.stateDir };
    const line = 'exec "$NODE" "$CLI" ps --watch --state-dir "$STATE"';
    const watching = execa("script", ["-qec", line, "/dev/null"], { env, reject: false });
    scene.defer(() => watching.kill());
    let output = "";
    watching.stdout.on("data", (chunk) => (output += chunk));
    const screen = () => output.split("\x1b[H\x1b[J").at(-1);

    await until("it shows an idle session", () => screen().includes("idle for"));
    await hang();
    await until("it shows a busy one", () => screen().includes("busy for"));
    assert.ok(!screen().includes("idle"));
    watching.stdin.write("\x03");
    assert.equal((await watching).exitCode, 130);

    const piped = await cliIn(scene, "ps", "--watch");
    assert.equal(piped.exitCode, 2);
    assert.match(piped.stderr, /needs a terminal/);
  });

  test("like stop, history and reap, it does not load ACPX", async (t) => {
    const { scene, handle } = await openSession(t);
    const loadsAcpx = async (...args) => {
      const options = { env: { NODE_DEBUG: "esm" } };
      const { stderr } = await execa(
        process.execPath,
        [CLI, ...args, "--state-dir", scene.stateDir],
        options,
      );
      return stderr.includes("/node_modules/acpx/");
    };
    for (const args of [["ps"], ["reap"], ["stop", handle.sessionKey], ["history"]])
      assert.equal(await loadsAcpx(...args), false, args[0]);
    assert.equal(await loadsAcpx("run"), true);
  });
});
