/** What `ps`, `history` and `stop` know of single processes. */
import assert from "node:assert/strict";
import { createServer } from "node:net";
import { once } from "node:events";
import { describe, test } from "node:test";
import { inspectState, readHistory, reapState, stopState } from "acpx-lifecycle";
import { ENDINGS, endBy } from "../support/endings.ts";
import { openSession } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import { devServer } from "../support/server.ts";
import { runPrompt, scriptPrompt, session, startTurn } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning, processesNaming } from "../support/witness.ts";
import { cliIn, settledSnapshot, snapshot } from "./support.ts";

const under = (...command) => ["sh", "-c", '"$@"; sleep 100', "sh", ...command];
const keptDaemons = ({ treeFolder }, count) => [
  ...[
    "sh",
    "-c",
    'for n in $(seq $1); do ACPX_LIFECYCLE_KEEP=1 setsid -f perl -e "sleep 100" "$0/kept"; done',
  ],
  ...[treeFolder, String(count)],
];
const keptIn = async ({ treeFolder }) =>
  (await processesNaming(`${treeFolder}/kept`))
    .filter(({ name }) => name === "perl")
    .map(({ pid }) => pid);

describe("a port or a pid", { ...LINUX, concurrency: 2 }, () => {
  test("leads to its session, and stop ends that process alone", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t, [], { tellAgents: true });
    await controller.ensureSession(session("other"));
    const server = devServer(scene);
    const shell = Number(await tell(runPrompt(under(...server.command))));
    const port = String(await server.port());

    const { stdout } = await cliIn(scene, "ps", "--port", port);
    const [, pid] = new RegExp(`node \\((\\d+)\\) .*, port ${port} {2}◀$`, "m").exec(stdout);
    assert.deepEqual(stdout.match(/^(agent|other)\S*/gm), [handle.sessionKey]);
    const { sessions, trees } = JSON.parse(
      (await cliIn(scene, "ps", "--pid", pid, "--json")).stdout,
    );
    assert.deepEqual(
      [sessions.length, trees[0].processes.flatMap(({ ports = [] }) => ports)],
      [1, [Number(port)]],
    );

    assert.match(
      (await cliIn(scene, "stop", "--port", port, "--dry-run")).stdout,
      /would stop node/,
    );
    await server.assertUntouched();
    assert.equal(
      (await cliIn(scene, "stop", "--port", port, "--reason", "in the way")).exitCode,
      0,
    );
    assert.deepEqual(
      [server.signals(), await isRunning(pid), await isRunning(shell)],
      ["SIGTERM ", false, true],
    );

    const why = new RegExp(`"node" \\(pid ${pid}\\) was stopped by .*: in the way`);
    assert.match((await cliIn(scene, "history")).stdout, why);
    assert.equal(await tell("a"), "a;");
    assert.match(scene.agentLog().at(-1), why);
    assert.deepEqual(
      (await controller.listLeases()).map(({ state }) => state),
      ["open", "open"],
    );
  });

  test("stops a process with its descendants, but not a daemon that asks to be kept", async (t) => {
    const { scene, tell } = await openSession(t);
    const kept = `ACPX_LIFECYCLE_KEEP=1 setsid perl -e "sleep 100" "$0/kept" & "$@"; exit`;
    const top = Number(
      await tell(
        runPrompt(["sh", "-c", kept, scene.treeFolder, ...scene.shape("stubborn-grandchild")]),
      ),
    );
    const last = await scene.grown();
    const [daemon] = await until(
      "the daemon runs",
      async () => (await keptIn(scene)).length > 0 && keptIn(scene),
    );

    const [report] = (await stopState({ stateDir: scene.stateDir, pids: [top, last] })).trees;
    assert.deepEqual([report.outcome, report.spared.map(({ pid }) => pid)], ["stopped", [daemon]]);
    assert.deepEqual(await Promise.all([top, last, daemon].map(isRunning)), [false, false, true]);
    await stopState({ stateDir: scene.stateDir, pids: [daemon] });
    assert.equal(await isRunning(daemon), false);
    assert.equal(await tell("a"), "a;");
  });

  test("of a stranger is refused, and then nothing at all is sent", async (t) => {
    const { scene, tell } = await openSession(t);
    const [bystander, server] = [await scene.bystander(), devServer(scene)];
    const own = await tell(runPrompt(server.command));
    const listener = createServer().listen(0, "127.0.0.1").unref();
    await once(listener, "listening");
    for (const stranger of [
      ["--pid", bystander.pid],
      ["--pid", process.pid],
      ["--pid", 1],
      ["--port", listener.address().port],
    ]) {
      const { exitCode, stderr } = await cliIn(
        scene,
        "stop",
        "--pid",
        own,
        ...stranger.map(String),
      );
      assert.equal(exitCode, 1);
      assert.match(stderr, /No (session|process).*so nothing was/);
    }
    assert.match(
      (await cliIn(scene, "ps", "--pid", String(bystander.pid))).stdout,
      /^No process of a session/,
    );
    for (const args of [
      ["--pid", "-1"],
      ["--port", "70000"],
      ["--pid", own, "--spared"],
      ["--pid", own, "key"],
    ]) {
      assert.equal((await cliIn(scene, "stop", ...args)).exitCode, 2);
    }
    await Promise.all([bystander.assertUntouched(), server.assertUntouched()]);
  });

  test("of the agent itself means its session", async (t) => {
    const { scene, controller, tell } = await openSession(t);
    await tell("a");
    const [{ adapterPid }] = await controller.listLeases();
    const { trees } = await stopState({ stateDir: scene.stateDir, pids: [adapterPid] });
    assert.deepEqual(
      trees.map(({ ending }) => ending.cause),
      ["stopped"],
    );
    assert.equal(await tell("b"), "a;b;");
  });
});

describe("what was spared", { ...LINUX, concurrency: 2 }, () => {
  test("is listed and outlasts its lease's retention, and only stop --spared ends it", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t, [], {
      retentionMs: 0,
      maxFinishedLeases: 0,
    });
    const bystander = await scene.bystander();
    await tell(runPrompt(keptDaemons(scene, 25)));
    await until("they run", async () => (await keptIn(scene)).length === 25);
    const alive = async () => (await keptIn(scene)).length;
    assert.match((await cliIn(scene, "stop", "--spared")).stdout, /^Nothing to stop/);
    await controller.closeSession({ handle });
    await controller.reapStartupOrphans();
    await reapState({ stateDir: scene.stateDir });
    await stopState({ stateDir: scene.stateDir, targets: [handle.sessionKey] });
    assert.deepEqual([await alive(), (await controller.listLeases()).length], [25, 1]);

    const { stdout } = await cliIn(scene, "ps");
    assert.match(stdout, /^agent:main:acp:one {2}spared, \d+ MiB, left running on purpose/m);
    assert.match(stdout, /Spared: 25 processes using \d+ MiB/);
    await controller.ensureSession(session("other"));
    const before = await settledSnapshot(scene.stateDir);
    assert.match((await cliIn(scene, "stop", "--spared", "--dry-run")).stdout, /would stop perl/);
    assert.deepEqual(snapshot(scene.stateDir), before);
    await cliIn(scene, "stop", "--spared", "other");
    assert.equal(await alive(), 25);

    assert.equal((await cliIn(scene, "stop", "--spared", "acp:one")).exitCode, 0);
    assert.deepEqual(
      [await alive(), (await inspectState({ stateDir: scene.stateDir })).spared],
      [0, []],
    );
    await controller.reapStartupOrphans();
    assert.deepEqual(
      (await controller.listLeases()).map(({ sessionKey }) => sessionKey),
      ["other"],
    );
    await bystander.assertUntouched();
  });

  test("includes what a spared daemon starts later, once that daemon has gone", async (t) => {
    const scene = createScene(t);
    const { spawn } = await scene.supervisor({ eofGraceMs: 0 });
    const later =
      'until [ -e "$0/go" ]; do sleep 0.05; done; setsid -f env -i perl -e "sleep 100" "$0/kept"';
    const env = { ACPX_LIFECYCLE_KEEP: "1" };
    await (
      await spawn(
        "sh",
        [
          "-c",
          'setsid sh -c "touch \\"\\$0/up\\"; $1" "$0" & until [ -e "$0/up" ]; do sleep 0.05; done',
          scene.treeFolder,
          later,
        ],
        { env },
      )
    ).ended;
    await (
      await spawn("touch", [`${scene.treeFolder}/go`])
    ).ended;
    await until("it has started another", async () => (await keptIn(scene)).length === 1);
    await stopState({ stateDir: scene.stateDir, spared: true });
    assert.deepEqual(await keptIn(scene), []);
  });
});

describe("what a session is doing", { ...LINUX, concurrency: 2 }, () => {
  test("shows the kind of its tool and who is spinning, and no argument", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t);
    const spinner = Number(
      await tell(runPrompt(["perl", "-e", "alarm 100; 1 while 1", scene.treeFolder])),
    );
    const tool = {
      sessionUpdate: "tool_call",
      toolCallId: "1",
      kind: "execute",
      title: "curl hunter2",
    };
    startTurn(controller.runtime, handle, scriptPrompt(tool, 100_000));
    await until(
      "it runs the tool",
      async () => (await controller.findSession(handle.sessionKey)).tool,
    );

    const [text, json] = [
      (await cliIn(scene, "ps")).stdout,
      (await cliIn(scene, "ps", "--json")).stdout,
    ];
    assert.match(text, /^ {2}running a tool \(execute\) for \d+s, last heard \d+s ago$/m);
    assert.ok(text.includes(`, in ${scene.folder}, `));
    assert.doesNotMatch(text + json, /hunter2/);
    const spinning = async () => {
      const { processes } = (await inspectState({ stateDir: scene.stateDir })).trees[0];
      return processes.filter(({ cpuPercent }) => cpuPercent > 8).map(({ pid }) => pid);
    };
    await until(
      "only the spinner uses the CPU",
      async () => String(await spinning()) === String(spinner),
    );
  });

  test("shows that it waits for an approval, until that is given", async (t) => {
    const answer = Promise.withResolvers();
    const { scene, controller, handle, tell } = await openSession(t, [], {
      onPermissionRequest: () => answer.promise,
    });
    const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
    const request = [
      "session/request_permission",
      { toolCall: { toolCallId: "1", kind: "edit" }, options },
    ];
    const reply = tell(`ask ${JSON.stringify([request])}`);
    const row = () => controller.findSession(handle.sessionKey);
    await until("it waits", async () => (await row()).awaitsApprovalSince);
    assert.match((await cliIn(scene, "ps")).stdout, /^ {2}waiting for an approval for \d+s/m);
    answer.resolve({ outcome: "allow_once" });
    await reply;
    assert.equal((await row()).awaitsApprovalSince, undefined);
  });
});

test(
  "ps, history and stop take a name in one way, and stop refuses an ambiguous one",
  LINUX,
  async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const state = { stateDir: scene.stateDir };
    const labels = { "acp:7c1e": "api-fix", "acp:90af": "API-docs", "job-10": undefined };
    for (const [key, label] of Object.entries(labels))
      await controller.ensureSession(session(key, { label }));
    assert.match((await cliIn(scene, "ps", "api-fix")).stdout, /^acp:7c1e \(api-fix\) {2}agent/);
    const [{ leaseId }] = await controller.listLeases();
    const keysOf = (list) => list.map(({ sessionKey }) => sessionKey).sort();
    const NAMES = [
      "acp:7c1e",
      "api-fix",
      "Api-Fix",
      " api-fix ",
      "fix",
      "p:7C",
      leaseId.slice(0, 8),
    ];

    for (const name of NAMES) {
      assert.deepEqual(
        keysOf((await inspectState({ ...state, target: name, cpuWatchMs: 0 })).sessions),
        ["acp:7c1e"],
        name,
      );
      assert.deepEqual(
        keysOf((await stopState({ ...state, targets: [name], dryRun: true })).trees),
        ["acp:7c1e"],
        name,
      );
    }
    assert.equal((await inspectState({ ...state, target: "api" })).trees.length, 2);
    await assert.rejects(
      stopState({ ...state, targets: ["api"] }),
      /"api" is ambiguous.*\n.*acp:.*\n.*acp:/,
    );
    await assert.rejects(stopState({ ...state, targets: ["job-1"] }), /No session has/);

    await controller.shutdown();
    for (const name of NAMES) {
      assert.deepEqual(
        keysOf((await readHistory({ ...state, target: name })).leases),
        ["acp:7c1e"],
        name,
      );
    }
    assert.match((await cliIn(scene, "history", "api")).stdout, /acp:90af \(API-docs\)/);
  },
);

describe(
  "history has the CPU time and the peak of a tree that was ended by",
  { ...LINUX, concurrency: 2 },
  () => {
    const work =
      'perl -e \'1 while (times)[0] < 0.3\'; exec perl -e \'$x = "x" x $ARGV[1]; open F, ">$ARGV[0]/ready"; print F $$; close F; sleep 100\' "$0" 150000000';
    for (const [name, end] of Object.entries({
      ...ENDINGS,
      "its host": ({ host }) => host.stop(),
    })) {
      test(name, async (t) => {
        const scene = createScene(t);
        const { ending } = (await endBy(scene, end, work, { eofGraceMs: 0 })).lease;
        assert.ok(ending.cpuMs >= 290 && ending.peakMemoryBytes > 140e6, JSON.stringify(ending));
        const { totals } = await readHistory({ stateDir: scene.stateDir });
        assert.deepEqual(
          [totals.cpuMs, totals.peakMemoryBytes],
          [ending.cpuMs, ending.peakMemoryBytes],
        );
        assert.match(
          (await cliIn(scene, "history")).stdout,
          /s of CPU, peak \d+ MiB\n.*^In total, 1 lease ran for .* of CPU/ms,
        );
      });
    }
  },
);
