/** What `exec` has beyond the lone wrapper. That a command cannot tell is in `test/workloads/`. */
import assert from "node:assert/strict";
import { existsSync, globSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { readHistory } from "acpx-lifecycle";
import { execa } from "execa";
import { snapshot } from "../cli/support.ts";
import { killBoth } from "../support/host.ts";
import { CLI, fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { LINUX, PORTABLE } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

/** A user with a home of their own, and nothing in it. */
function prepare(t) {
  const scene = createScene(t);
  const env = { HOME: scene.folder, XDG_STATE_HOME: "", XDG_CACHE_HOME: "" };
  const run = (args, options) =>
    execa(process.execPath, [CLI, ...args], {
      reject: false,
      ...options,
      env: { ...env, ...options?.env },
    });
  const stateDir = join(scene.folder, ".local/state/acpx-lifecycle");
  const exec = (args, options) => run(["exec", ...args], options);
  const live = async (count) => {
    const look = async () => JSON.parse((await run(["ps", "--json"])).stdout || "{}").trees ?? [];
    return until(`${count} run`, async () => {
      const trees = (await look()).filter(({ lease }) => lease.adapterPid);
      return trees.length === count && trees;
    });
  };
  return {
    scene,
    run,
    exec,
    live,
    stateDir,
    last: async () => (await readHistory({ stateDir })).leases[0],
  };
}

describe("acpx-lifecycle exec", { ...LINUX, concurrency: 2 }, () => {
  test("needs no set-up, and gives the command's bytes and status, the first time and later", async (t) => {
    const { scene, exec, last } = prepare(t);
    for (const options of [[], [], ["--keep", "other"], []]) {
      const { stdout, stderr, exitCode } = await exec(
        [...options, "--", "sh", "-c", "cat; echo $0 >&2; exit 3", "--help"],
        { input: "é" },
      );
      assert.deepEqual([stdout, stderr, exitCode], ["é", "--help", 3]);
    }
    assert.equal((await exec(["sh", "-c", "kill -USR2 $$"], { env: PORTABLE })).signal, "SIGUSR2");
    assert.match((await last()).sessionKey, /^sh-\d+$/);
    assert.deepEqual(readdirSync(scene.folder), [".cache", ".local"]);
  });

  test("leaves a pipe blocking and adds no descriptor, the first time and later", async (t) => {
    const env = { HOME: createScene(t).folder, XDG_STATE_HOME: "", XDG_CACHE_HOME: "" };
    const look = ["sh", "-c", "sleep 0.5; ls /proc/$$/fd; grep flags /proc/$$/fdinfo/2"];
    const seenBehind = async (...front) =>
      (await execa("sh", ["-c", '"$@" 2>&1 | cat', "sh", ...front, ...look], { env })).stdout;
    const plain = await seenBehind();
    for (const options of [[], [], ["--keep", "other"]])
      assert.equal(await seenBehind(process.execPath, CLI, "exec", ...options, "--"), plain);
  });

  test("runs a command once, even if its copy of the wrapper was damaged or its notes are wrong", async (t) => {
    const { scene, exec, stateDir } = prepare(t);
    const count = () => exec(["--", "sh", "-c", 'printf x >>"$0/count"', scene.treeFolder]);
    await count();
    writeFileSync(globSync(join(stateDir, "wrappers/*/acpx-wrapper"))[0], "#!/bin/sh\nsleep 0.5");
    await count();
    writeFileSync(join(stateDir, "instance.json"), '{"version":1,"gatewayInstanceId":"another"}');
    await count();
    writeFileSync(join(stateDir, "exec.json"), "{");
    assert.equal((await count()).exitCode, 0);
    assert.equal(readFileSync(join(scene.treeFolder, "count"), "utf8"), "xxxx");
  });

  test("many run at once, and the commands find them beside a Gateway's sessions", async (t) => {
    const { scene, run, exec, live } = prepare(t);
    const gatewayDir = join(scene.folder, ".openclaw/acpx");
    await (await scene.controller({ stateDir: gatewayDir })).ensureSession(session());
    const before = snapshot(gatewayDir).filter(([name]) => !name.startsWith("notes"));
    const [named, ...others] = [["--name", "build"], [], []].map((options) =>
      exec([...options, "--", "cat"], { cwd: scene.treeFolder }),
    );
    await live(4);
    assert.deepEqual(
      snapshot(gatewayDir).filter(([name]) => !name.startsWith("notes")),
      before,
    );
    assert.ok((await run(["ps", "build"])).stdout.startsWith(`build  in ${scene.treeFolder}, `));
    assert.match((await run(["stop", "cat"])).stderr, /"cat" is ambiguous/);

    assert.equal((await run(["stop", "build", "--reason", "enough"])).exitCode, 0);
    assert.equal((await named).signal, "SIGTERM");
    assert.match((await run(["history"])).stdout, /build {2}lease.*\n.*: enough/);
    for (const other of others) other.stdin.end();
    assert.deepEqual(
      (await Promise.all(others)).map(({ exitCode }) => exitCode),
      [0, 0],
    );
  });

  test("leaves a Gateway's settings as they are, even in its state directory", async (t) => {
    const { scene, exec } = prepare(t);
    await scene.controller({ graceMs: 123, keep: ["mine"] });
    const read = () => readFileSync(join(scene.stateDir, "settings.json"), "utf8");
    const before = read();
    assert.equal(
      (await exec(["--state-dir", scene.stateDir, "--keep", "other", "--", "true"])).exitCode,
      0,
    );
    assert.equal(read(), before);
  });

  test("what it leaves when its watchdog dies too is found by reap", async (t) => {
    const { scene, run, exec, live } = prepare(t);
    const child = exec(["--", "sh", "-c", '"$@"; sleep 100', "sh", ...scene.shape("daemon")], {
      stdio: "ignore",
    });
    const [[{ lease }]] = await Promise.all([live(1), scene.grown()]);
    await killBoth({ pid: child.pid, kill: () => (child.kill("SIGKILL"), child) }, lease);
    assert.match((await run(["reap"])).stdout, /stopped/);
    assert.deepEqual(await scene.survivors(), []);
  });

  test("spares a daemon that asks for it, but not a process that has stayed in the caller's session", async (t) => {
    const { scene, exec, last } = prepare(t);
    const nap = "perl -e 'open F, \">$ARGV[0]\"; sleep 100'";
    const script = `export ACPX_LIFECYCLE_KEEP=1; cd "$0"; ${nap} "$0/a" & setsid ${nap} "$0/b" & until [ -e a -a -e b ]; do sleep 0.05; done`;
    await exec(["--", "sh", "-c", script, scene.treeFolder], { stdio: "ignore" });
    const { spared, stopped } = await last();
    assert.deepEqual(await Promise.all([...spared, ...stopped].map(({ pid }) => isRunning(pid))), [
      true,
      false,
    ]);
  });

  test("passes on a signal that is sent to it once, and one that its group gets never", async (t) => {
    const { exec } = prepare(t);
    const script =
      '$| = 1; $SIG{$_} = sub { print "@_\\n" } for qw(INT QUIT USR1); print "up\\n"; 1 until defined <STDIN>';
    const child = exec(["--", "perl", "-e", script], { detached: true });
    let output = "";
    child.stdout.on("data", (chunk) => (output += chunk));
    const lines = (count) =>
      until(`it has said ${count} lines`, () => output.split("\n").length > count);
    const steps = [
      [1, "SIGINT"],
      [-1, "SIGINT"],
      [1, "SIGQUIT"],
      [-1, "SIGQUIT"],
      [1, "SIGUSR1"],
    ];
    for (const [index, [sign, signal]] of steps.entries()) {
      await lines(index + 1);
      process.kill(sign * child.pid, signal);
    }
    await lines(steps.length + 1);
    child.stdin.end("\n");
    const { stdout, exitCode } = await child;
    assert.deepEqual([stdout, exitCode], ["up\nINT\nINT\nQUIT\nQUIT\nUSR1", 0]);
  });

  test("stops a command at a limit, says so, and never exits as if all were well", async (t) => {
    const { scene, exec, last } = prepare(t);
    const eater = (...args) => [
      "--",
      "sh",
      "-c",
      'trap "exit 0" TERM; "$@"',
      "sh",
      "perl",
      fixture("eater.pl"),
      scene.treeFolder,
      ...args,
    ];
    for (const { args, exitCode, says, cause } of [
      {
        args: ["--timeout", "0.2s", "--", "sleep", "100"],
        exitCode: 124,
        says: /its time limit/,
        cause: "timeout",
      },
      { args: ["--max-memory=50MiB", ...eater("100")], says: /too much memory/, cause: "memory" },
    ]) {
      const result = await exec(args);
      assert.match(result.stderr, says);
      assert.ok(exitCode ? result.exitCode === exitCode : result.failed);
      assert.equal((await last()).ending.cause, cause);
    }
  });

  test("stops an agent's hog or bomb alone, and the agent goes on", async (t) => {
    const { scene, exec } = prepare(t);
    const agent = 'system @ARGV; print "it failed, and I go on"';
    for (const [limit, eats] of [
      ["--max-memory=50m", ["100"]],
      ["--max-processes=8", ["0", "12"]],
    ]) {
      const { stdout, stderr, exitCode } = await exec([
        limit,
        "--",
        "perl",
        "-e",
        agent,
        "perl",
        fixture("eater.pl"),
        scene.treeFolder,
        ...eats,
      ]);
      assert.deepEqual([stdout, exitCode], ["it failed, and I go on", 0]);
      assert.match(stderr, /^acpx-lifecycle: "perl" \(pid \d+\) was stopped/);
    }
  });

  test("refuses bad input with its cause, and starts nothing", async (t) => {
    const { scene, exec } = prepare(t);
    const touch = ["--", "touch", join(scene.folder, "ran")];
    for (const [args, exitCode, error] of [
      [[], 2, /expects a command/],
      [["--max-memory", "4", ...touch], 2, /1M or more, such as 500M/],
      [["--max-memory", "4 gigs", ...touch], 2, /1M or more/],
      [["--max-processes", "0", ...touch], 2, /whole number/],
      [["--timeout", "99999d", ...touch], 2, /up to 24d/],
      [["--name", " ", ...touch], 2, /--name expects/],
      [["--memory", "4G", ...touch], 2, /Unknown option '--memory'/],
      [["--state-dir", "/proc/none", ...touch], 125, /Cannot write to/],
      [["--", "no-such-program"], 127, /was not found/],
      [["--", fixture("eater.pl")], 126, /cannot be run/],
    ]) {
      const result = await exec(args);
      assert.equal(result.exitCode, exitCode, result.stderr);
      assert.match(result.stderr, error);
    }
    assert.equal(existsSync(touch[2]), false);
  });
});
