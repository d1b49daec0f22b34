import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Worker } from "node:worker_threads";
import { execa } from "execa";
import { fixture, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { CHOSEN_BACK_ENDS, LINUX, NEW_PID_NAMESPACE, UNIX, unshare } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning, signalIfRunning } from "../support/witness.ts";
import { FOREVER } from "./support.ts";

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  const start = (args) =>
    execa(WRAPPER, args, { env, reject: false, forceKillAfterDelay: false, timeout: 60_000 });

  describe(`teardown, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    for (const signal of ["TERM", "INT", "HUP", "QUIT"]) {
      test(`SIG${signal} reaches the whole group as it came, and nothing waits for the grace period`, async (t) => {
        const log = join(createScene(t).folder, "log");
        const script = `my $child = fork; $SIG{$_} = sub { open F, ">>", $ARGV[0]; print F "$_[0] "; close F; wait; exit 5 } for qw(TERM INT HUP QUIT);
                        open F, ">", $ARGV[0] . ($child ? ".parent" : ".child"); sleep 60`;
        const wrapper = start([...FOREVER, "--", "perl", "-e", script, log]);
        await until(
          "both are listening",
          () => existsSync(`${log}.parent`) && existsSync(`${log}.child`),
        );

        process.kill(wrapper.pid, `SIG${signal}`);

        assert.equal((await wrapper).exitCode, 5);
        assert.equal(readFileSync(log, "utf8"), `${signal} ${signal} `);
      });
    }

    test("SIGVTALRM, which would have killed the wrapper, ends the tree", async (t) => {
      const scene = createScene(t);
      const wrapper = start(["--grace-ms", "100", "--", ...scene.shape("own-session")]);
      await scene.grown();
      process.kill(wrapper.pid, "SIGVTALRM");
      assert.equal((await wrapper).signal, "SIGTERM");
      assert.deepEqual(await scene.survivors(), []);
    });

    test("a stopped child is continued, so that it can act on TERM", async () => {
      const script = `my $child = fork or do { POSIX::setsid(); $SIG{TERM} = sub { print "bye"; exit }; kill "STOP", $$; sleep 60 };
                      waitpid($child, POSIX::WUNTRACED())`;
      assert.equal(
        (await start([...FOREVER, "--no-handshake", "--", "perl", "-MPOSIX", "-e", script])).stdout,
        "bye",
      );
    });

    test("more signals during the grace period do not kill the wrapper early", async (t) => {
      const scene = createScene(t);
      const wrapper = start(["--grace-ms", "300", "--", ...scene.shape("stubborn")]);
      await scene.grown();
      const nagging = setInterval(() => wrapper.kill("SIGTERM"), 20);
      const { signal } = await wrapper.finally(() => clearInterval(nagging));
      assert.equal(signal, "SIGKILL");
      assert.deepEqual(await scene.survivors(), []);
    });

    test("a daemon with ACPX_LIFECYCLE_KEEP=1 is spared with its child, and named", async (t) => {
      const scene = createScene(t);
      const wrapper = spawn(
        WRAPPER,
        ["--", "sh", "-c", '"$@"; read x', "sh", ...scene.shape("kept")],
        { env: { ...process.env, ...env } },
      );
      const grandchild = await scene.grown();
      wrapper.stdin.end();
      assert.match(
        String(await once(wrapper.stderr, "data")),
        new RegExp(`spared .*"perl" \\(${grandchild}\\)`),
      );
      await until("the wrapper has exited", () => wrapper.exitCode !== null);
      assert.equal((await scene.survivors()).filter((name) => name.startsWith("perl")).length, 2);
    });

    for (const { name, shape, keep, spared } of [
      {
        name: "a daemon named by --keep is spared",
        shape: "daemon",
        keep: ["--keep", "perl"],
        spared: true,
      },
      {
        name: "--keep does not spare a process in the adapter's session",
        shape: "stubborn",
        keep: ["--keep", "perl"],
        spared: false,
      },
      { name: "nor does ACPX_LIFECYCLE_KEEP=1", shape: "kept-in-session", keep: [], spared: false },
      ...(backEnd !== "portable"
        ? [
            {
              name: "a daemon that only calls itself tmux is stopped",
              shape: "calls-itself-tmux",
              keep: [],
              spared: false,
            },
          ]
        : []),
    ]) {
      test(name, async (t) => {
        const scene = createScene(t);
        const command = ["sh", "-c", '"$@" >/dev/null 2>&1 & read x', "sh", ...scene.shape(shape)];
        const wrapper = start(["--grace-ms", "100", ...keep, "--", ...command]);
        const pid = await scene.grown();
        t.after(() => spared && signalIfRunning(pid, "SIGKILL"));
        wrapper.stdin.end();
        await wrapper;
        assert.equal(await isRunning(pid), spared);
      });
    }

    test("a child that the wrapper inherited through exec is not the adapter's", async (t) => {
      const scene = createScene(t);
      const script =
        'wrapper=$0; "$@" >/dev/null 2>&1 & read x; exec "$wrapper" --grace-ms 50 -- true';
      const shell = execa("sh", ["-c", script, WRAPPER, ...scene.shape("polite")], { env });
      const inherited = await scene.grown();
      shell.stdin.end();
      await shell;
      assert.ok(await isRunning(inherited));
    });

    test("nor is a daemon that such a child starts later", async (t) => {
      const scene = createScene(t);
      const go = join(scene.folder, "go");
      const helper = `until [ -e "$GO" ]; do sleep 0.05; done; "$@"`;
      const script = `wrapper=$0; (${helper}) >/dev/null 2>&1 & exec "$wrapper" --grace-ms 50 -- cat`;
      const shell = execa("sh", ["-c", script, WRAPPER, ...scene.shape("daemon")], {
        env: { ...env, GO: go },
      });
      await once(shell.stdout, "data");
      writeFileSync(go, "");
      const daemon = await scene.grown();
      shell.stdin.end();
      await shell;
      assert.ok(await isRunning(daemon));
    });

    test("beside such a child, the adapter's own daemon still ends", async (t) => {
      const scene = createScene(t);
      const script = 'wrapper=$0; sleep 5 >/dev/null 2>&1 & exec "$wrapper" --grace-ms 50 -- "$@"';
      const adapter = ["sh", "-c", '"$@" >/dev/null 2>&1; cat', "sh", ...scene.shape("daemon")];
      const shell = execa("sh", ["-c", script, WRAPPER, ...adapter], { env });
      await scene.grown();
      shell.stdin.end();
      await shell;
      assert.deepEqual(await scene.survivors(), []);
    });

    test("a wrapper nested in a session ends only its own tree", async (t) => {
      const scene = createScene(t);
      const lease = { OPENCLAW_ACPX_LEASE_ID: "L", OPENCLAW_GATEWAY_INSTANCE_ID: "G" };
      const script =
        'wrapper=$0; "$@" & read x; "$wrapper" --no-handshake -- true; echo done; read x';
      const outer = execa(
        WRAPPER,
        ["--no-handshake", "--", "sh", "-c", script, WRAPPER, ...scene.shape("polite")],
        { env: { ...env, ...lease }, reject: false },
      );
      const sibling = await scene.grown();
      outer.stdin.write("\n");
      await once(outer.stdout, "data");
      assert.ok(await isRunning(sibling));
      outer.stdin.end();
      await outer;
    });

    test("nothing starts if the named parent is already gone", async () => {
      const { exitCode, stdout, stderr } = await start([
        "--parent-pid",
        String(process.ppid),
        "--",
        "echo",
        "ran",
      ]);
      assert.deepEqual({ exitCode, stdout }, { exitCode: 125, stdout: "" });
      assert.match(stderr, /parent process is gone/);
    });

    for (const signal of ["USR1", "USR2", "WINCH", "ALRM"]) {
      test(`SIG${signal} goes to the command alone, and ends nothing`, async () => {
        const script = `$| = 1; $SIG{${signal}} = sub { print "child " }; my $child = fork or do { sleep 60; exit };
                        $SIG{${signal}} = sub { print "command " }; print "ready "; 1 until select(my $in = "\\1", undef, undef, 0.1) > 0`;
        const wrapper = start(["--no-handshake", "--", "perl", "-e", script]);
        await once(wrapper.stdout, "data");
        process.kill(wrapper.pid, `SIG${signal}`);
        await once(wrapper.stdout, "data");
        wrapper.stdin.end("\n");
        const { stdout, stderr, exitCode } = await wrapper;
        assert.deepEqual([stdout, stderr, exitCode], ["ready command ", "", 0]);
      });
    }

    test("the tree lives when the thread that spawned the wrapper exits", async (t) => {
      const scene = createScene(t);
      const script = `const { parentPort, workerData: [command, ...args] } = require("node:worker_threads");
        const child = require("node:child_process").spawn(command, args, { stdio: "ignore" });
        parentPort.postMessage(child.pid);
        parentPort.once("message", () => process.exit());`;
      const answer = join(scene.folder, "answer");
      const adapter = [
        "sh",
        "-c",
        '"$@" & until [ -e "$0.asked" ]; do sleep 0.1; done; sleep 0.2; touch "$0"; wait',
        answer,
        ...scene.shape("polite"),
      ];
      const workerData = [WRAPPER, "--", ...adapter];
      const worker = new Worker(script, {
        eval: true,
        workerData,
        env: { ...process.env, ...env },
        execArgv: [],
      });
      const [wrapperPid] = await once(worker, "message");
      scene.defer(() => signalIfRunning(wrapperPid, "SIGTERM"));
      await scene.grown();

      worker.postMessage("exit");
      await once(worker, "exit");
      writeFileSync(`${answer}.asked`, "");

      await until("the adapter answers", () => existsSync(answer));
    });
  });

  describe(`the parent, on the ${backEnd} back end`, LINUX, () => {
    test("the tree dies with a host that runs under a subreaper", async (t) => {
      const scene = createScene(t);
      const host = `const child = require("node:child_process").spawn(process.argv[1], process.argv.slice(2));
                    process.stdin.on("data", () => process.kill(process.pid, "SIGKILL"));`;
      const command = [
        process.execPath,
        "-e",
        host,
        WRAPPER,
        "--grace-ms",
        "100",
        "--",
        ...scene.shape("own-session"),
      ];
      const subreaper = execa("perl", [fixture("subreaper.pl"), ...command], { env });
      await scene.grown();
      subreaper.stdin.end("die");
      await subreaper;
      assert.deepEqual(await scene.survivors(), []);
    });

    for (const { stdio, detached } of [
      { stdio: "pipe", detached: false },
      { stdio: "ignore", detached: true },
    ]) {
      test(`the tree dies with a host that dies while the wrapper starts (stdio: ${stdio})`, async (t) => {
        const scene = createScene(t);
        const host = `require("node:child_process").spawn(process.argv[1], process.argv.slice(2), { stdio: "${stdio}" });
                      process.kill(process.pid, "SIGKILL");`;
        const command = [
          ...(detached ? ["setsid"] : []),
          process.execPath,
          "-e",
          host,
          WRAPPER,
          "--no-handshake",
          "--",
          ...scene.shape("polite"),
        ];
        // It returns only when all that it adopted has ended.
        await execa("perl", [fixture("subreaper.pl"), ...command], { env, timeout: 30_000 });
        assert.deepEqual(await scene.survivors(), []);
      });
    }

    test("the tree lives under a healthy host that is pid 1", async () => {
      const [command, ...flags] = unshare(...NEW_PID_NAMESPACE);
      const script = '"$0" --no-handshake -- sh -c "sleep 0.3; echo alive"; exit';
      assert.equal(
        (await execa(command, [...flags, "sh", "-c", script, WRAPPER], { env })).stdout,
        "alive",
      );
    });
  });
}

describe("falling back", LINUX, () => {
  test("without its addon the wrapper says so, and still ends its tree", async (t) => {
    const scene = createScene(t);
    const alone = join(scene.folder, "acpx-wrapper");
    copyFileSync(WRAPPER, alone);
    const wrapper = execa(alone, ["--grace-ms", "100", "--", ...scene.shape("own-session")], {
      reject: false,
    });
    await scene.grown();
    wrapper.kill();
    assert.match((await wrapper).stderr, /using process groups only: .*koffi/);
    assert.deepEqual(await scene.survivors(), []);
  });

  test("without /proc, and so without ps, it still ends the adapter's group", async (t) => {
    const scene = createScene(t);
    const [command, ...flags] = unshare("-m");
    const script = 'mount -t tmpfs none /proc && exec "$@"';
    const args = [
      ...flags,
      "sh",
      "-c",
      script,
      "sh",
      WRAPPER,
      "--grace-ms",
      "100",
      "--",
      ...scene.shape("stubborn-grandchild"),
    ];
    const wrapper = execa(command, args, { reject: false });
    await scene.grown();
    wrapper.kill();
    assert.match(
      (await wrapper).stderr,
      /using process groups only[^]*daemons outside the adapter's group may remain/,
    );
    await scene.cleared();
  });
});
