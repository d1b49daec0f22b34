import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { stopState } from "acpx-lifecycle";
import { execa } from "execa";
import { endBy, ENDINGS } from "../support/endings.ts";
import { inPackage, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { FULL_MATRIX, LINUX, PORTABLE, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const FOREVER = 600_000;

describe("a save that begins at the end of input", { ...UNIX, concurrency: 2 }, () => {
  const SAVE = `echo $$ >"$0/ready"; cat; (sleep 0.5; echo saved >"$0/note") & exit`;
  for (const [sender, end] of Object.entries(ENDINGS)) {
    test(`finishes, and nothing waits for longer, under ${sender}`, async (t) => {
      const scene = createScene(t);
      await endBy(scene, end, SAVE, { eofGraceMs: FOREVER });
      assert.ok(existsSync(join(scene.treeFolder, "note")));
    });
  }

  test("is not cut short by what it logs to a host that has died", async (t) => {
    const scene = createScene(t);
    const script = `echo $$ >"$0/ready"; cat; seq 300000 >&2 && seq 300000 && echo >"$0/note"`;
    await endBy(scene, ({ host }) => host.kill(), script, { eofGraceMs: FOREVER });
    assert.ok(existsSync(join(scene.treeFolder, "note")));
  });

  test("is not waited for by an operator's stop", async (t) => {
    const scene = createScene(t);
    const supervisor = await scene.supervisor({ eofGraceMs: FOREVER });
    const tree = await supervisor.spawn("sh", ["-c", "sleep 100 & exit 3"]);
    await tree.exited;
    await stopState({ stateDir: scene.stateDir, leaseIds: [tree.leaseId] });
    assert.equal((await tree.ended).exitCode, 3);
  });

  test("is listed if it takes too long, though it began after the close", async (t) => {
    const supervisor = await createScene(t).supervisor({ eofGraceMs: 1000 });
    const tree = await supervisor.spawn("sh", ["-c", "cat; sleep 100 &"]);
    const { trees } = await tree.stop();
    assert.ok(trees[0].stopped.some(({ name }) => name === "sleep"));
  });
});

describe("a shell never runs its next command", { ...UNIX, concurrency: 2 }, () => {
  // Shells, each in a group of its own. Every other one has job control, and some can ignore SIGTERM.
  const shells = (count, trap) => `set -m; for n in $(seq ${count}); do
      bash -c '[ $(($1 % 2)) = 0 ] || set -m; [ $(($1 % 5)) != 0 ] || ${trap}
        sh -c "echo >>$0/started; exec sleep 100"; : >"$0/next/$1"' "$0" $n &
    done; until [ "$(wc -l <"$0/started")" -eq ${count} ]; do sleep 0.05; done; echo $$ >"$0/ready"; cat`;
  const cases = [
    ...Object.entries(ENDINGS),
    ["the wrapper, on the portable back end", ({ host }) => host.kill(), PORTABLE],
  ];
  for (const [sender, end, env] of cases) {
    // Only a wrapper sends SIGKILL to parents first, which is what stops a shell that ignores SIGTERM.
    const trap = sender.startsWith("the wrapper") ? 'trap "" TERM' : ":";
    test(`under ${sender}`, async (t) => {
      for (let round = 0; round < (FULL_MATRIX && !env ? 10 : 1); round++) {
        const scene = createScene(t);
        mkdirSync(join(scene.treeFolder, "next"));
        writeFileSync(join(scene.treeFolder, "started"), "");
        await endBy(scene, end, shells(env ? 10 : 50, trap), { eofGraceMs: 0, graceMs: 100 }, env);
        assert.deepEqual(readdirSync(join(scene.treeFolder, "next")), []);
        assert.deepEqual(await scene.survivors(), []);
      }
    });
  }

  test(
    "nor does one that ignores SIGTERM see its job stop, however late it runs",
    LINUX,
    async (t) => {
      const scene = createScene(t);
      // On one core, and last in line for it, a shell is slower to stop than its job.
      const script = `for n in $(seq 20); do
        bash -c 'set -m; trap "" TERM; sh -c "echo >>$0/started; exec sleep 100" &
          chrt --idle --pid 0 $$; fg >/dev/null; : >"$0/next"' "$0" &
      done; until [ "$(cat "$0/started" | wc -l)" -eq 20 ]; do sleep 0.05; done; sleep 0.3; echo $$ >"$0/ready"; cat`;
      const core = /Cpus_allowed_list:\s(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1];
      const command = [WRAPPER, "--grace-ms", "100", "--", "bash", "-c", script, scene.treeFolder];
      const wrapper = execa("taskset", ["--cpu-list", core, ...command]);
      await scene.grown();
      wrapper.stdin.end();
      await wrapper;
      assert.equal(existsSync(join(scene.treeFolder, "next")), false);
    },
  );

  test("when it is the command, and has job control", async (t) => {
    const scene = createScene(t);
    const supervisor = await scene.supervisor({ eofGraceMs: 0 });
    const script = 'set -m; sh -c "echo started; exec sleep 100"; : >"$0/next"';
    for (let round = 0; round < (FULL_MATRIX ? 100 : 4); round++) {
      const stops = Array.from({ length: 10 }, async () => {
        const tree = await supervisor.spawn("bash", ["-c", script, scene.treeFolder]);
        await once(tree.stdout, "data");
        await tree.stop();
      });
      await Promise.all(stops);
    }
    assert.equal(existsSync(join(scene.treeFolder, "next")), false);
  });
});

describe("what is spared is unharmed", { ...LINUX, concurrency: 2 }, () => {
  const LOGGER = `ACPX_LIFECYCLE_KEEP=1 setsid sh -c 'echo $$ >"$0/ready"
    while [ -d "$0" ] && seq 20000 && seq 20000 >&2; do echo >>"$0/rounds"; done' "$0" & cat`;
  const STOP = { "a close": ({ host }) => host.stop() };
  const LATE = {
    async "a wrapper that hears of the command's exit and the host's death together"(parts) {
      const { host, lease } = parts;
      process.kill(lease.rootPid, "SIGSTOP");
      await host.kill();
      await until("the command has exited", async () => !(await isRunning(lease.adapterPid)));
      process.kill(lease.rootPid, "SIGCONT");
    },
  };
  // With both the host and the wrapper dead, nobody is left to hold the pipe.
  const withReader = Object.entries({ ...STOP, ...LATE, ...ENDINGS }).slice(0, 4);

  for (const [sender, end] of withReader) {
    test(`a daemon goes on logging to what it inherited, after ${sender}`, async (t) => {
      const scene = createScene(t);
      const { host } = await endBy(scene, end, LOGGER);
      await host.kill();
      writeFileSync(join(scene.treeFolder, "rounds"), "");
      const rounds = () => readFileSync(join(scene.treeFolder, "rounds"), "utf8").length;
      await until("it has logged far more than a pipe holds", () => rounds() > 10);
    });
  }

  const scoreOf = (pid) => Number(readFileSync(`/proc/${pid}/oom_score_adj`, "utf8"));
  const QUIET = `ACPX_LIFECYCLE_KEEP=1 setsid sh -c 'echo $$ >"$0/ready"; sleep 100; :' "$0" >/dev/null 2>&1 & cat`;
  for (const [sender, end] of Object.entries({ ...STOP, ...ENDINGS })) {
    test(`a daemon gets the host's OOM score back, after ${sender}`, async (t) => {
      const scene = createScene(t);
      const check = async (parts) => {
        assert.equal(scoreOf(await scene.grown()), 1000);
        await end(parts);
      };
      await endBy(scene, check, QUIET, { oomScoreAdj: 1000 });
      assert.equal(scoreOf(await scene.grown()), scoreOf(process.pid));
    });
  }

  for (const [given, expected] of [
    [500, Math.max(0, scoreOf(process.pid))],
    [600, 600],
  ]) {
    test(`a host that starts with the score ${given} has ${expected}`, async (t) => {
      const prefix = ["sh", "-c", `echo ${given} >/proc/self/oom_score_adj; exec "$@"`, "sh"];
      const host = await createScene(t).host({}, { prefix });
      assert.equal(scoreOf(host.pid), expected);
    });
  }
});

describe("an agent that restarts its own host", LINUX, () => {
  /** Stands in for the command: it kills the host, and starts another once the old tree has ended. */
  async function restartBy(t, line) {
    const scene = createScene(t);
    const restart = `#!/bin/sh
      read host wrapper <"$TREE/pids"; kill -KILL $host
      while [ -e /proc/$wrapper/exe ]; do sleep 0.05; done; : >"$TREE/restarted"`;
    writeFileSync(join(scene.folder, "openclaw"), restart, { mode: 0o755 });
    const script = `export TREE=$0 PATH="${scene.folder}:$PATH"; cd "$0"; echo $$ >ready
      until [ -s pids ]; do sleep 0.05; done; ${line}
      cat`;
    const begin = ({ host, lease }) =>
      writeFileSync(join(scene.treeFolder, "pids"), `${host.pid} ${lease.rootPid}\n`);
    const { lease } = await endBy(scene, begin, script, { eofGraceMs: 0 });
    return { lease, hasRestarted: () => existsSync(join(scene.treeFolder, "restarted")) };
  }

  test("from a plain background job is stopped, and the history names the job", async (t) => {
    const { lease, hasRestarted } = await restartBy(t, "nohup openclaw gateway restart &");
    assert.equal(lease.ending.cause, "host-died");
    assert.ok(lease.stopped.some(({ name }) => name === "openclaw"));
    assert.equal(hasRestarted(), false);
  });

  test("by the manual's recipe succeeds", async (t) => {
    const [line] = /^.*setsid.*gateway restart.*$/m.exec(
      readFileSync(inPackage("docs/operating.md"), "utf8"),
    );
    await until("it has restarted", (await restartBy(t, line)).hasRestarted);
  });
});
