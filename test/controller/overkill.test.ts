import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa, execaSync } from "execa";
import { killBoth } from "../support/host.ts";
import { CLI, fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session, statesOf } from "../support/sessions.ts";
import { CHOSEN_BACK_ENDS, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning, signalIfRunning, treeOf } from "../support/witness.ts";

const TMUX = {
  skip: UNIX.skip || (execaSync("tmux", ["-V"], { reject: false }).failed && "needs tmux"),
};

async function reapAnew({ scene, env }) {
  return (await scene.host({}, { env })).call("reapStartupOrphans");
}

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  describe(`tmux, started during a turn, on the ${backEnd} back end`, TMUX, () => {
    for (const { name, end } of [
      { name: "close", end: ({ host, handle }) => host.call("closeSession", { handle }) },
      {
        name: "close with discard",
        end: ({ host, handle }) =>
          host.call("closeSession", { handle, discardPersistentState: true }),
      },
      {
        name: "host death",
        async end(parts) {
          await parts.host.kill();
          // The watchdog finishes the lease, and has nobody else to report to.
          const observer = await parts.scene.controller();
          await until("it is finished", async () => (await observer.listLeases())[0].endedAt);
          return { trees: await observer.listLeases() };
        },
      },
      {
        name: "a reap",
        end: (parts) => killBoth(parts.host, parts.lease).then(() => reapAnew(parts)),
      },
    ]) {
      test(`survives ${name}, and is reported`, async (t) => {
        const scene = createScene(t);
        const tmux = ["-S", join(scene.folder, "tmux"), "-f", "/dev/null"];
        const options = {
          eofGraceMs: 300,
          agents: { mock: scene.agent("--ignore-eof", "--can-close") },
        };
        const host = await scene.host(options, { env });
        const handle = await host.call("ensureSession", session());
        await host.call(
          "say",
          handle,
          runPrompt(["tmux", ...tmux, "new-session", "-d", ...scene.shape("polite")]),
        );
        const pane = await scene.grown();
        const server = Number(
          (await execa("tmux", [...tmux, "display-message", "-p", "#{pid}"])).stdout,
        );
        scene.defer(() => signalIfRunning(server, "SIGTERM"));
        // The server runs a helper of its own for a moment, to record the pane as a login.
        await until("only the pane is left", async () => (await treeOf(server)).length === 2);
        const [lease] = await host.call("listLeases");

        const { trees } = await end({ scene, env, host, handle, lease });

        assert.deepEqual(await Promise.all([server, pane, lease.adapterPid].map(isRunning)), [
          true,
          true,
          false,
        ]);
        assert.deepEqual(new Set(trees[0].spared.map(({ pid }) => pid)), new Set([server, pane]));
      });
    }
  });
}

describe("nothing else is signalled", UNIX, () => {
  test("a kept daemon that holds stderr open does not hold up a close", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller({ graceMs: 600_000, eofGraceMs: 600_000 });
    const handle = await controller.ensureSession(session());
    await say(controller.runtime, handle, runPrompt(scene.shape("kept")));
    const daemon = await scene.grown();

    await controller.closeSession({ handle });

    assert.ok(await isRunning(daemon));
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed"]);
    assert.ok(
      scene.events.some(({ type, process }) => type === "spared" && process.pid === daemon),
    );
  });

  test("a kept daemon outlives a session that a new cwd replaces", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const handle = await controller.ensureSession(session());
    await say(controller.runtime, handle, runPrompt(scene.shape("kept")));
    const daemon = await scene.grown();

    await controller.ensureSession(session(undefined, { cwd: scene.treeFolder }));

    assert.ok(await isRunning(daemon));
    assert.deepEqual(statesOf(await controller.listLeases()), ["closed", "open"]);
  });

  test("the keep list of the host that opened a lease holds for whoever reaps it", async (t) => {
    const scene = createScene(t);
    const host = await scene.host({ keep: ["perl"] });
    await host.call(
      "say",
      await host.call("ensureSession", session()),
      runPrompt(scene.shape("daemon")),
    );
    const daemon = await scene.grown();
    await killBoth(host, (await host.call("listLeases"))[0]);
    await reapAnew({ scene });
    assert.ok(await isRunning(daemon));
  });

  test("the host's other children, in its own group, outlive its wrapper", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    await controller.ensureSession(session());
    const sibling = await scene.bystander();
    process.kill((await controller.listLeases())[0].rootPid, "SIGKILL");
    await until("the lease is finished", async () => (await controller.listLeases())[0].endedAt);
    await sibling.assertUntouched();
  });

  for (const { name, stateDirFor } of [
    { name: "the same state directory", stateDirFor: (scene) => scene.stateDir },
    { name: "another state directory", stateDirFor: (scene) => join(scene.folder, "other") },
    {
      name: "a copy of the state directory",
      stateDirFor(scene) {
        cpSync(scene.stateDir, join(scene.folder, "copy"), { recursive: true });
        return join(scene.folder, "copy");
      },
    },
  ]) {
    test(`sessions keep answering beside a second Gateway on ${name}`, async (t) => {
      const scene = createScene(t);
      const first = await scene.host();
      const handle = await first.call("ensureSession", session());
      const [lease] = await first.call("listLeases");

      const second = await scene.controller({ stateDir: stateDirFor(scene) });
      await second.reapStartupOrphans();
      await second.closeSession({ handle });
      await second.shutdown();

      assert.equal(JSON.parse(await first.call("say", handle, "info")).pid, lease.adapterPid);
      assert.deepEqual(await first.call("listLeases"), [lease]);
    });
  }

  test("a Gateway that an agent restarted spares itself, its children and its new sessions", async (t) => {
    const scene = createScene(t);
    const old = await scene.host();
    const handle = await old.call("ensureSession", session());
    await old.call("say", handle, runPrompt(scene.shape("daemon")));
    const daemon = await scene.grown();
    const [go, report] = [join(scene.folder, "go"), join(scene.folder, "report.json")];
    const gateway = [
      process.execPath,
      fixture("restarted-gateway.mjs"),
      JSON.stringify(scene.options()),
      go,
      report,
    ];
    const gatewayPid = Number(await old.call("say", handle, runPrompt(gateway)));
    scene.defer(() => signalIfRunning(gatewayPid, "SIGKILL"));
    await killBoth(old, (await old.call("listLeases"))[0]);

    await execa("touch", [go]);
    await until("it has reaped", () => existsSync(report));

    assert.deepEqual(JSON.parse(readFileSync(report, "utf8")), {
      reply: "still here;",
      childLives: true,
      states: ["closed", "open"],
    });
    assert.equal(await isRunning(daemon), false);
  });

  test("a reap run from inside the tree signals neither itself nor its ancestors", async (t) => {
    const scene = createScene(t);
    const host = await scene.host({ agents: { mock: scene.agent("--ignore-eof") } });
    const handle = await host.call("ensureSession", session());
    await host.call("say", handle, runPrompt(scene.shape("daemon")));
    const daemon = await scene.grown();
    const go = join(scene.treeFolder, "go");
    const script = 'until [ -e "$0" ]; do sleep 0.1; done; "$@" >"$0.json"; touch "$0.done"';
    await host.call(
      "say",
      handle,
      runPrompt([
        "sh",
        "-c",
        script,
        go,
        process.execPath,
        CLI,
        "reap",
        "--json",
        "--state-dir",
        scene.stateDir,
      ]),
    );
    const [lease] = await host.call("listLeases");
    await killBoth(host, lease);

    await execa("touch", [go]);
    await until("it has reaped", () => existsSync(`${go}.done`));

    assert.deepEqual(await Promise.all([daemon, lease.adapterPid].map(isRunning)), [false, true]);
    assert.equal(JSON.parse(readFileSync(`${go}.json`, "utf8")).trees[0].outcome, "incomplete");
    await reapAnew({ scene });
    assert.deepEqual(await scene.survivors(), []);
  });
});
