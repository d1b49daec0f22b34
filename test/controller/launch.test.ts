import assert from "node:assert/strict";
import { ChildProcess, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, sep } from "node:path";
import { describe, test } from "node:test";
import { createLifecycleController } from "acpx-lifecycle";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session, statesOf } from "../support/sessions.ts";
import { LINUX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const isFinished = ({ state }) => state === "closed" || state === "lost";
const info = async (controller, handle) =>
  JSON.parse(await say(controller.runtime, handle, "info"));

function script(folder, name, body) {
  writeFileSync(join(folder, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return join(folder, name);
}

describe("a launch", UNIX, () => {
  test("has a lease that names its wrapper, its adapter's group and this Gateway", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const handle = await controller.ensureSession(session());
    const { pid, env, clientCapabilities } = await info(controller, handle);
    const [lease] = await controller.listLeases();

    assert.equal(lease.state, "open");
    assert.equal(lease.sessionKey, "agent:main:acp:one");
    assert.equal(lease.processGroupId, pid);
    assert.equal(env.OPENCLAW_ACPX_LEASE_ID, lease.leaseId);
    assert.equal(env.OPENCLAW_GATEWAY_INSTANCE_ID, controller.gatewayInstanceId);
    assert.ok(
      lease.wrapperPath.startsWith(scene.stateDir + sep) &&
        lease.wrapperPath.startsWith(lease.wrapperRoot + sep),
    );
    assert.equal((await controller.findSession(lease.sessionKey)).leaseId, lease.leaseId);
    assert.deepEqual(
      (await controller.verifyOwnedTree(lease)).processes.map(({ pid }) => pid),
      [pid, lease.rootPid],
    );
    assert.deepEqual(
      scene.events.map(({ type, leaseId }) => [type, leaseId]),
      [["opened", lease.leaseId]],
    );
    assert.equal(
      clientCapabilities.terminal,
      false,
      "commands must run inside the agent's own tree",
    );
  });

  test("has its lease on disk before the wrapper runs", async (t) => {
    const scene = createScene(t);
    const seen = join(scene.folder, "seen.json");
    const body = `cp "${scene.stateDir}/leases/$OPENCLAW_ACPX_LEASE_ID.json" "${seen}"; exit 1`;
    const controller = await scene.controller({ wrapperPath: script(scene.folder, "spy", body) });
    await assert.rejects(controller.ensureSession(session()));
    assert.equal(JSON.parse(readFileSync(seen, "utf8")).state, "open");
  });

  test("verifyOwnedTree gives null for a lease that is altered or finished", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const handle = await controller.ensureSession(session());
    const [lease] = await controller.listLeases();
    const stranger = await scene.bystander();

    for (const change of [
      { rootPid: stranger.pid },
      { rootPid: 1 },
      { leaseId: "another" },
      { gatewayInstanceId: "another" },
      { processGroupId: stranger.pid },
      { wrapperPath: `${lease.wrapperRoot}-2/acpx-wrapper` },
    ]) {
      assert.equal(
        await controller.verifyOwnedTree({ ...lease, ...change }),
        null,
        JSON.stringify(change),
      );
    }
    await controller.closeSession({ handle });
    assert.equal(await controller.verifyOwnedTree(lease), null);
  });

  test("keeps awkward paths and arguments exact, through a linked state directory", async (t) => {
    const scene = createScene(t, `it's a "$HOME" \\ naïve 日本`);
    const awkward = ["a b", "", "it's", '"q"', "$HOME", "`id`", "back\\slash", "日本", "--"];
    mkdirSync(scene.stateDir);
    symlinkSync(scene.stateDir, join(scene.folder, "link"));
    const controller = await scene.controller({
      stateDir: join(scene.folder, "link"),
      agents: { mock: scene.agent(...awkward) },
    });
    const handle = await controller.ensureSession(session('key with / and "quotes"'));

    assert.deepEqual((await info(controller, handle)).flags, awkward);
    assert.equal((await controller.closeSession({ handle })).trees[0].outcome, "stopped");
  });

  test("takes a command given as a quoted line", async (t) => {
    const scene = createScene(t);
    const line = `${scene
      .agent()
      .map((word) => `'${word}'`)
      .join(" ")} "two words"`;
    const controller = await scene.controller({ agents: { mock: line } });
    assert.deepEqual((await info(controller, await controller.ensureSession(session()))).flags, [
      "two words",
    ]);
  });

  test("keeps what the adapter printed before the handshake", async (t) => {
    const scene = createScene(t);
    const body = `printf '{"jsonrpc":"2.0","method":'; exec "${inPackage("dist/bin/acpx-wrapper")}" "$@"`;
    const adapter = [
      "sh",
      "-c",
      `read first; echo '"_x/early"}'; (echo "$first"; cat) | "$@"`,
      "sh",
      ...scene.agent(),
    ];
    const controller = await scene.controller({
      wrapperPath: script(scene.folder, "early", body),
      agents: { mock: adapter },
    });
    assert.equal(
      await say(controller.runtime, await controller.ensureSession(session()), "a"),
      "a;",
    );
  });

  test("redirects no other child of the host, and runs the host's own hooks", async (t) => {
    const scene = createScene(t);
    const calls = [];
    const processLifecycle = {
      onBeforeSpawn: ({ command }) => void calls.push(command),
      onSpawned: () =>
        void calls.push(
          spawnSync("sh", ["-c", "echo ${OPENCLAW_ACPX_LEASE_ID-none}"]).stdout.toString(),
        ),
    };
    await (await scene.controller({ processLifecycle })).ensureSession(session());
    assert.deepEqual(calls, [process.execPath, "none\n"]);
  });

  test("does not pass on the host's own ACPX_LIFECYCLE_KEEP", async (t) => {
    const host = await createScene(t).host({}, { env: { ACPX_LIFECYCLE_KEEP: "1" } });
    const { env } = JSON.parse(
      await host.call("say", await host.call("ensureSession", session()), "info"),
    );
    assert.equal(env.ACPX_LIFECYCLE_KEEP, undefined);
  });

  test("30 at once each get their own lease", async (t) => {
    const controller = await createScene(t).controller();
    const keys = Array.from({ length: 30 }, (_, index) => `key-${index}`);
    const handles = await Promise.all(keys.map((key) => controller.ensureSession(session(key))));
    const leases = await controller.listLeases();
    for (const handle of handles) {
      const { leaseId } = leases.find(({ sessionKey }) => sessionKey === handle.sessionKey);
      assert.equal((await info(controller, handle)).env.OPENCLAW_ACPX_LEASE_ID, leaseId);
    }
  });

  test("needs no ps, nor anything else on PATH", LINUX, async (t) => {
    const host = await createScene(t).host({}, { env: { PATH: "/nowhere" } });
    const { trees } = await host.call("closeSession", {
      handle: await host.call("ensureSession", session()),
    });
    assert.equal(trees[0].stopped.length, 2);
  });
});

describe("launches that ACPX makes on its own", UNIX, () => {
  test("gemini gets its --version probe, with clean output, under a lease", async (t) => {
    const scene = createScene(t);
    const agent = scene
      .agent()
      .map((word) => `"${word}"`)
      .join(" ");

    const body = `if [ "$1" = --version ]; then ps -o args= -p $PPID > "$0.probe"; echo 0.20.0; else exec ${agent} "$@"; fi`;
    const gemini = script(scene.folder, "gemini", body);
    const controller = await scene.controller({ agents: { mock: [gemini, "--acp"] } });
    const handle = await controller.ensureSession(session());

    assert.deepEqual(
      (await info(controller, handle)).flags,
      ["--experimental-acp"],
      "ACPX read the old version",
    );
    assert.match(
      readFileSync(`${gemini}.probe`, "utf8"),
      /acpx-wrapper .*--no-handshake -- .*gemini --version$/m,
    );
    const [probe, agentLease] = await controller.listLeases();
    assert.deepEqual([isFinished(probe), agentLease.state], [true, "open"]);
  });

  test("doctor has a lease, which is finished when it returns", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller({ probeAgent: "mock" });
    assert.equal((await controller.runtime.doctor()).ok, true);
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
    assert.deepEqual(await scene.survivors(), []);
  });
});

describe("a wrapper is refused", UNIX, () => {
  const report = (changes) => {
    const params = {
      version: 1,
      leaseId: "$OPENCLAW_ACPX_LEASE_ID",
      gatewayInstanceId: "$OPENCLAW_GATEWAY_INSTANCE_ID",
      rootPid: "#$$",
      adapterPid: "#$!",
      processGroupId: "#$!",
      ...changes,
    };
    const line = JSON.stringify({ jsonrpc: "2.0", method: "_acpx/wrapper_ready", params }).replace(
      /"#(.*?)"/g,
      "$1",
    );
    return `echo "${line.replaceAll('"', '\\"')}"`;
  };

  for (const { name, says, cause } of [
    { name: "says nothing", says: "", cause: /no handshake in 2000 ms/ },
    { name: "names another lease", says: report({ leaseId: "other" }), cause: /wrong leaseId/ },
    {
      name: "names another Gateway",
      says: report({ gatewayInstanceId: "other" }),
      cause: /wrong gatewayInstanceId/,
    },
    { name: "names another root", says: report({ rootPid: "#$!" }), cause: /wrong rootPid/ },
    { name: "has a newer version", says: report({ version: 2 }), cause: /wrong version/ },
    {
      name: "names the host as its adapter",
      says: report({ adapterPid: "#$PPID", processGroupId: "#$PPID" }),
      cause: /wrong adapterPid/,
    },
    {
      name: "names a group that its adapter is not in",
      says: report({}),
      cause: /wrong processGroupId/,
    },
  ]) {
    test(`if it ${name}`, async (t) => {
      const scene = createScene(t);
      const body = `${scene
        .shape("stubborn")
        .map((word) => `"${word}"`)
        .join(" ")} &\n${says}\nread x`;
      const wrapperPath = script(scene.folder, "impostor", body);
      const controller = await scene.controller({
        wrapperPath,
        ...(says === "" && { startupTimeoutMs: 2000 }),
      });

      await assert.rejects(controller.ensureSession(session()), /Agent "mock" .* did not start/);

      assert.match(scene.events.find(({ type }) => type === "refused").reason, cause);
      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual((await controller.listLeases()).map(isFinished), [true]);
    });
  }
});

describe("when nobody closes", UNIX, () => {
  for (const { name, command, options, error } of [
    {
      name: "is missing",
      command: () => ["no-such-agent", "--token=secret"],
      error: /\(no-such-agent\).*"no-such-agent" was not found/s,
    },
    {
      name: "exits at once",
      command: () => ["sh", "-c", "echo bad config >&2; exit 3"],
      error: /\(sh\).*bad config/s,
    },
    {
      name: "fails to authenticate",
      command: (scene) => scene.agent("--unauthenticated"),
      error: /Authentication required.*please log in first/s,
    },
    {
      name: "never speaks ACP",
      command: (scene) => [
        "sh",
        "-c",
        'echo waiting for a tty >&2; exec "$@"',
        "sh",
        ...scene.shape("own-session"),
      ],
      options: { startupTimeoutMs: 3000 },
      error: /\(sh\).*no ACP session in 3000 ms.*waiting for a tty/s,
    },
    {
      name: "has no working directory",
      command: (scene) => scene.agent(),
      options: { cwd: "/no/such/folder" },
      error: /Agent "mock" .* did not start/,
    },
  ]) {
    test(`an agent that ${name} is named in the error, and leaves nothing`, async (t) => {
      const scene = createScene(t);
      const controller = await scene.controller({ agents: { mock: command(scene) }, ...options });

      await assert.rejects(controller.ensureSession(session()), ({ message }) => {
        assert.match(message, error);
        assert.doesNotMatch(message, /secret/);
        return true;
      });

      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual((await controller.listLeases()).map(isFinished), [true]);
    });
  }

  test("a one-shot session that finishes leaves no tree and a closed lease", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const handle = await controller.ensureSession(session("once", { mode: "oneshot" }));
    await say(
      controller.runtime,
      handle,
      `run ${JSON.stringify(scene.shape("daemon-without-environment"))}`,
    );

    await until(
      "the lease is closed",
      async () => (await controller.listLeases())[0].state === "closed",
    );
    assert.deepEqual(await scene.survivors(), []);
  });

  test("a state directory that takes no lease gives a clear error, and starts nothing", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    // A file in the folder's place stops even root.
    writeFileSync(join(scene.stateDir, "leases"), "");
    await assert.rejects(
      controller.ensureSession(session()),
      /Cannot write to .*state .*No agent was started/,
    );
    assert.deepEqual(await scene.survivors(), []);
  });

  test("a binary that does not run here gives way to the script", async (t) => {
    const scene = createScene(t);
    // A whole binary runs on this machine, so the kernel's refusal is scripted.
    const { spawn } = ChildProcess.prototype;
    t.mock.method(ChildProcess.prototype, "spawn", function (options) {
      const isTrial = options.file.startsWith(scene.stateDir) && options.args.includes("--version");
      if (isTrial) options.file = "/dev/null";
      return spawn.call(this, options);
    });
    const controller = await scene.controller();
    assert.match(controller.containment.whyNoBinary, /does not run here \(EACCES\)/);
    assert.match(controller.containment.wrapperPath, /acpx-wrapper\.cjs$/);
    const { trees } = await controller.closeSession({
      handle: await controller.ensureSession(session()),
    });
    assert.equal(trees[0].outcome, "stopped");
  });

  test("a wrapper that was deleted is put back for the next launch", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    rmSync(join(scene.stateDir, "wrappers"), { recursive: true });
    await controller.ensureSession(session());
    assert.equal(readdirSync(join(scene.stateDir, "wrappers")).length, 1);
  });
});

describe("bad options are named", () => {
  for (const [options, error] of [
    [{}, /stateDir/],
    [{ stateDir: "x", graceMs: -1 }, /graceMs/],
    [{ stateDir: "x", keep: "tmux" }, /expected array.*keep/s],
    [{ stateDir: "x", agents: { mine: [] } }, /agents\.mine/],
    [{ stateDir: "x", permissionMode: "yes" }, /approve-all.*permissionMode/s],
    [{ stateDir: "x", sessionStore: {} }, /records are kept in stateDir/],
  ]) {
    test(JSON.stringify(options), () => assert.rejects(createLifecycleController(options), error));
  }
});
