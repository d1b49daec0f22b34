/** A limit stops the command that has passed it, and leaves the agent. With a cgroup: `test/systemd/`. */
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { readHistory } from "acpx-lifecycle";
import { cliIn } from "../cli/support.ts";
import { openSession } from "../support/open-session.ts";
import { fixture } from "../support/paths.ts";
import { devServer } from "../support/server.ts";
import { runPrompt, say, session, terminalPrompt } from "../support/sessions.ts";
import { shellLine } from "../support/shell.ts";
import { LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning, processesNaming } from "../support/witness.ts";

const MIB = 1024 * 1024;
const CAP = { maxMemoryBytes: 250 * MIB, tellAgents: true };
const TERMINALS = { terminal: true, permissionMode: "approve-all" };
const eater = ({ treeFolder }, ...args) => [
  "perl",
  fixture("eater.pl"),
  treeFolder,
  ...args.map(String),
];
const stopsIn = ({ events }) => events.filter(({ type }) => type === "command-stopped");
const gone = (pid) => until("it has gone", async () => !(await isRunning(pid)));

describe("maxMemoryBytes", { ...LINUX, concurrency: 2 }, () => {
  test("stops the hog alone, in a turn that goes on, and everyone is told", async (t) => {
    const { scene, controller, handle, hang, tell } = await openSession(t, [], {
      ...CAP,
      maxMemoryBytes: undefined,
    });
    const [server, bystander] = [devServer(scene), await scene.bystander()];
    await tell(runPrompt(server.command));
    const hog = Number(await tell(runPrompt(eater(scene, 300))));
    const turn = await hang();
    await controller.configure({ maxMemoryBytes: CAP.maxMemoryBytes });
    await gone(hog);

    await server.assertUntouched();
    await bystander.assertUntouched();
    await controller.cancelTurn(handle);
    assert.equal((await turn.result).status, "cancelled");
    const why = new RegExp(
      `"perl" \\(pid ${hog}\\) was stopped for using too much memory: it held \\d+ MiB .* maxMemoryBytes is`,
    );
    assert.deepEqual(
      stopsIn(scene).map(({ command }) => command.process.pid),
      [hog],
    );
    assert.match(stopsIn(scene)[0].reason, why);
    assert.match((await cliIn(scene, "history", "--failed")).stdout, why);

    await tell("a");
    await tell("b");
    const notes = scene.agentLog().filter((line) => line.startsWith("[A note"));
    assert.equal(notes.length, 1);
    assert.match(notes[0], why);
    assert.deepEqual(
      (await controller.listLeases()).map(({ state }) => state),
      ["open"],
    );
  });

  test("leaves a dev server that the hog's own shell has started", async (t) => {
    const { scene, tell } = await openSession(t, [], CAP);
    const server = devServer(scene);
    const script = `${shellLine(server.command)} & ${shellLine(eater(scene, 300))}; echo $? >"$0/status"; wait`;
    await tell(runPrompt(["sh", "-c", script, scene.treeFolder]));
    await until("the shell has seen it fail", () => existsSync(join(scene.treeFolder, "status")));
    await server.assertUntouched();
  });

  test("stops a script with its hog, so that it runs no further command", async (t) => {
    const { scene, tell } = await openSession(t, [], CAP);
    const script = `${shellLine(eater(scene, 300))}; touch "$0/next"`;
    await gone(Number(await tell(runPrompt(["sh", "-c", script, scene.treeFolder]))));
    await until(
      "the hog has gone",
      async () => (await processesNaming(`eater.pl ${scene.treeFolder}`)).length === 0,
    );
    assert.equal(existsSync(join(scene.treeFolder, "next")), false);
  });

  test("counts a daemon and a terminal together, and ends the larger", async (t) => {
    const { scene, controller, tell } = await openSession(t, [], { ...TERMINALS, ...CAP });
    const daemon = Number(await tell(runPrompt(eater(scene, 70))));
    await tell(terminalPrompt(eater(scene, 190)));
    const ending = await until(
      "the terminal has ended",
      async () => (await controller.listLeases())[1].ending,
    );
    assert.equal(ending.cause, "memory");
    assert.ok(await isRunning(daemon));
    assert.equal(await tell("a"), "a;");
  });

  test("ends the session at the fourth time, and its conversation resumes", async (t) => {
    const { scene, controller, tell } = await openSession(t, [], { ...CAP, graceMs: 0 });
    await tell("a");
    for (let time = 1; time <= 4; time++) {
      const hog = Number(await tell(runPrompt(eater(scene, 300))).catch(() => 0));
      if (time < 4) await gone(hog);
    }
    const ending = await until(
      "it has ended",
      async () => (await controller.listLeases())[0].ending,
    );
    assert.equal(stopsIn(scene).length, 3);
    assert.equal(ending.cause, "memory");
    assert.match(ending.reason, /it had passed a limit 3 times in 10 minutes already/);
    assert.equal(await tell("b"), "a;b;");
  });

  test("ends the session if the agent itself is the hog, and leaves its neighbour", async (t) => {
    const { scene, controller, hang, tell } = await openSession(t, [], {
      graceMs: 600_000,
      eofGraceMs: 600_000,
    });
    const neighbour = await controller.ensureSession(session("neighbour"));
    await tell("a");
    await tell("swell 300");
    const turn = await hang();
    await controller.configure({ maxMemoryBytes: CAP.maxMemoryBytes });
    assert.match(
      (await turn.result).error.message,
      /it used 3\d\d MiB, and maxMemoryBytes is 262144000 \(250 MiB\); its largest process was node \(pid \d+\), with 3\d\d MiB/,
    );
    const { leases, stoppedCommands } = await readHistory({ stateDir: scene.stateDir });
    assert.deepEqual([leases[0].ending.cause, stoppedCommands], ["memory", []]);
    assert.ok(leases[0].ending.peakMemoryBytes > CAP.maxMemoryBytes);
    assert.equal(await tell("b"), "a;b;");
    assert.equal(await say(controller.runtime, neighbour, "c"), "c;");
  });

  test("counts shared pages once", async (t) => {
    const { scene, controller, tell } = await openSession(t, [], CAP);
    const sharing = Number(await tell(runPrompt(eater(scene, 80, 5))));
    await until("they all hold it", () => readdirSync(scene.treeFolder).includes(`hog.${sharing}`));
    // Once the limit has caught this one, it has looked at the first too.
    const other = await controller.ensureSession(session("other"));
    await gone(Number(await say(controller.runtime, other, runPrompt(eater(scene, 300)))));
    await tell("a");
    assert.ok(await isRunning(sharing));
    assert.deepEqual(
      stopsIn(scene).map(({ sessionKey }) => sessionKey),
      ["other"],
    );
  });
});

describe(
  "maxProcesses stops the bomb, and leaves the agent and its dev server",
  { ...LINUX, concurrency: 2 },
  () => {
    const nap = 'perl -e "sleep 100" "$0/bomb"';
    for (const { name, script } of [
      { name: "one that forks", script: 'exec perl -e "fork for 1..6; sleep 100" "$0/bomb"' },
      {
        name: "orphans in sessions of their own",
        script: `for n in $(seq 50); do setsid ${nap} & done`,
      },
      {
        name: "a shell's jobs, all different",
        script: `for n in $(seq 50); do ${nap} $n & done; wait`,
      },
    ]) {
      test(name, async (t) => {
        const { scene, controller, tell } = await openSession(t);
        const server = devServer(scene);
        const bomb = async () => (await processesNaming(`${scene.treeFolder}/bomb`)).length;
        await tell(runPrompt(["sh", "-c", '"$@"; exit', "sh", ...server.command]));
        await tell(runPrompt(["sh", "-c", script, scene.treeFolder]));
        await until("the bomb has gone off", async () => (await bomb()) >= 50);
        await controller.configure({ maxProcesses: 32 });
        await until("the bomb has gone", async () => (await bomb()) === 0);

        await server.assertUntouched();
        assert.equal(stopsIn(scene)[0].command.stoppedBy, "maxProcesses");
        assert.equal(await tell("a"), "a;");
        assert.equal((await controller.listLeases()).length, 1);
      });
    }
  },
);
