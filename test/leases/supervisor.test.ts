import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { inspectState } from "acpx-lifecycle";
import { createSupervisor } from "acpx-lifecycle/leases";
import { execa } from "execa";
import { withoutCost } from "../support/cost.ts";
import { fixture, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { statesOf } from "../support/sessions.ts";
import { LINUX, PORTABLE, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const MIB = 1024 * 1024;
const sh = (supervisor, script, ...args) => supervisor.spawn("sh", ["-c", script, "sh", ...args]);
const spawnAll = (supervisor, [command, ...args], options) =>
  supervisor.spawn(command, args, options);

describe("a command's output", { ...UNIX, concurrency: true }, () => {
  test("is all there, and no more, when it prints at once, exits, and is read late", async (t) => {
    const supervisor = await createScene(t).supervisor();
    const trees = await Promise.all(
      Array.from({ length: 10 }, (_, n) => sh(supervisor, 'printf "$1"; printf "e$1" >&2', `${n}`)),
    );
    for (const [n, tree] of trees.entries()) {
      assert.deepEqual(withoutCost(await tree.ended), { cause: "exited", exitCode: 0 });
      assert.deepEqual([await text(tree.stdout), await text(tree.stderr)], [`${n}`, `e${n}`]);
    }
  });

  test("is byte for byte what went in, even a line that looks like a handshake", async (t) => {
    const tree = await (await createScene(t).supervisor()).spawn("cat");
    const handshake = '{"jsonrpc":"2.0","method":"_acpx/wrapper_ready","params":{}}\n';
    const bytes = Buffer.concat([Buffer.from(handshake), randomBytes(5 * MIB)]);
    tree.stdin.end(bytes);
    assert.ok((await buffer(tree.stdout)).equals(bytes));
  });

  test("does not block it on a stderr that nobody reads", async (t) => {
    const tree = await sh(
      await createScene(t).supervisor(),
      "head -c 8000000 /dev/zero >&2; echo done",
    );
    assert.equal(await text(tree.stdout), "done\n");
    await tree.ended;
    assert.ok((await buffer(tree.stderr)).length < 2 * MIB);
  });

  test("ends with the tree, though a kept daemon holds the pipe", async (t) => {
    const scene = createScene(t);
    const tree = await sh(
      await scene.supervisor(),
      'echo hi; "$@"; read x',
      ...scene.shape("kept"),
    );
    const daemon = await scene.grown();
    const { trees } = await tree.stop();

    assert.deepEqual([await text(tree.stdout), await text(tree.stderr)], ["hi\n", ""]);
    assert.ok(await isRunning(daemon));
    assert.ok(trees[0].spared.some(({ pid }) => pid === daemon));
  });
});

describe("a tree's ending", { ...UNIX, concurrency: true }, () => {
  for (const { name, end, ending } of [
    {
      name: "an exit",
      end: ({ tree }) => tree.stdin.write("7\n"),
      ending: { cause: "exited", exitCode: 7 },
    },
    {
      name: "a killed command",
      end: ({ lease }) => process.kill(lease.adapterPid, "SIGKILL"),
      ending: { cause: "exited", signal: "SIGKILL" },
    },
    {
      name: "a killed wrapper",
      end: ({ lease }) => process.kill(lease.rootPid, "SIGKILL"),
      ending: { cause: "wrapper-died", reason: "it was killed by SIGKILL" },
    },
    {
      name: "a stop",
      end: ({ tree }) => tree.stop({ reason: "done" }),
      ending: { cause: "closed", reason: "done", exitCode: 0 },
    },
    {
      name: "a shutdown",
      end: ({ supervisor }) => supervisor.shutdown(),
      ending: { cause: "shutdown", exitCode: 0 },
    },
  ]) {
    test(`by ${name} is on its lease and in its event, and leaves nothing`, async (t) => {
      const scene = createScene(t);
      const [supervisor, bystander] = [await scene.supervisor(), await scene.bystander()];
      const daemon = scene.shape("daemon");
      const tree = await sh(supervisor, '"$@"; read code; exit ${code:-0}', ...daemon);
      await scene.grown();
      await end({ supervisor, tree, lease: (await supervisor.listLeases())[0] });

      assert.deepEqual(withoutCost(await tree.ended), ending);
      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual(withoutCost((await supervisor.listLeases())[0].ending), ending);
      assert.deepEqual(
        withoutCost(scene.events.find(({ type }) => type === "finished").ending),
        ending,
      );
      assert.deepEqual(withoutCost((await tree.stop()).trees[0].ending), ending);
      await bystander.assertUntouched();
    });
  }
});

describe("a command that cannot start", { ...UNIX, concurrency: true }, () => {
  const SECRET = "hunter2";
  for (const { name, command, options, code, message } of [
    {
      name: "is missing",
      command: () => "no-such-server",
      code: "ENOENT",
      message: /"no-such-server" was not found/,
    },
    {
      name: "is not executable",
      command: ({ file }) => file("text", 0o644),
      code: "EACCES",
      message: /cannot be run/,
    },
    {
      name: "has no interpreter",
      command: ({ file }) => file("#!/no/such/shell", 0o755),
      code: "ENOENT",
      message: /the interpreter of/,
    },
    {
      name: "has no folder",
      command: () => "cat",
      options: { cwd: "/no/such" },
      code: "ENOENT",
      message: /cwd, \/no\/such, is not a folder/,
    },
    {
      name: "begins with a variable",
      command: () => `TOKEN=${SECRET}`,
      code: "ENOENT",
      message: /Put "env" in front/,
    },
    {
      name: "is a whole line",
      command: () => `server --token ${SECRET}`,
      code: "ENOENT",
      message: /"server …" was not/,
    },
    {
      name: "has a null byte",
      command: () => "cat",
      options: { env: { KEY: `${SECRET}\0` } },
      code: "ERR_INVALID_ARG_VALUE",
      message: /"cat" cannot be run.*null byte/,
    },
  ]) {
    test(`because it ${name} gets the errno, and no argument or variable`, async (t) => {
      const scene = createScene(t);
      const supervisor = await scene.supervisor();
      const path = join(scene.folder, "server");
      const file = (content, mode) => (writeFileSync(path, content, { mode }), path);

      const error = await supervisor
        .spawn(command({ file }), [`--key=${SECRET}`], options)
        .catch((e) => e);

      assert.match(error.message, message);
      assert.equal(error.code, code);
      const leases = await supervisor.listLeases();
      assert.deepEqual(
        leases.map(({ ending }) => ending.cause),
        ["failed-to-start"],
      );
      assert.doesNotMatch(
        inspect([error, leases, scene.events], { depth: null, showHidden: true }),
        /hunter2/,
      );
    });
  }
});

describe("a supervisor", { ...UNIX, concurrency: true }, () => {
  test("and its trees end with their scope", async (t) => {
    const scene = createScene(t);
    {
      await using supervisor = await createSupervisor({ stateDir: scene.stateDir, eofGraceMs: 0 });
      {
        await using tree = await spawnAll(supervisor, scene.shape("polite"));
        assert.ok(tree.leaseId && (await scene.grown()));
      }
      assert.deepEqual(await scene.survivors(), []);
      await spawnAll(supervisor, scene.shape("polite"));
    }
    assert.deepEqual(await scene.survivors(), []);
    const leases = await (await scene.supervisor()).listLeases();
    assert.deepEqual(
      leases.map(({ ending }) => ending.cause),
      ["closed", "shutdown"],
    );
  });

  test("gives a command its folder and environment, and shows it by its key", async (t) => {
    const scene = createScene(t);
    const options = { key: "mcp:files", cwd: scene.treeFolder, env: { GREETING: "hi" } };
    const script = 'echo "$GREETING ${HOME-none} $(pwd)"; exec >&-; read x';
    const tree = await (await scene.supervisor()).spawn("sh", ["-c", script], options);
    assert.equal(await text(tree.stdout), `hi none ${scene.treeFolder}\n`);

    const [shown] = (await inspectState({ stateDir: scene.stateDir })).trees;
    assert.deepEqual(
      [shown.sessionKey, shown.leaseId, shown.status],
      ["mcp:files", tree.leaseId, "live"],
    );
    assert.equal(shown.processCount, 2);
  });

  test("that shuts down during spawns leaves nothing, and starts no more", async (t) => {
    const scene = createScene(t);
    const supervisor = await scene.supervisor({ eofGraceMs: 0 });
    const spawns = Promise.allSettled(
      [1, 2, 3].map(() => spawnAll(supervisor, scene.shape("polite"))),
    );
    await supervisor.shutdown();

    assert.deepEqual(statesOf(await supervisor.listLeases()), ["lost", "lost", "lost"]);
    assert.deepEqual(
      (await spawns).map(({ status }) => status),
      ["rejected", "rejected", "rejected"],
    );
    await assert.rejects(supervisor.spawn("cat"), /shut down/);
    assert.deepEqual(await scene.survivors(), []);
  });

  test("stops a tree that is over maxMemoryBytes", async (t) => {
    const scene = createScene(t);
    const supervisor = await scene.supervisor({ maxMemoryBytes: 40 * MIB });
    const small = await supervisor.spawn("cat");
    const large = await sh(
      supervisor,
      '"$@" & read x',
      "perl",
      fixture("eater.pl"),
      scene.treeFolder,
      "60",
    );

    const { cause, peakMemoryBytes } = await large.ended;
    assert.ok(cause === "memory" && peakMemoryBytes > 40 * MIB);
    assert.deepEqual(await scene.survivors(), []);
    assert.equal((await small.stop()).trees[0].ending.cause, "closed");
  });

  test("has the kernel pick a command before its wrapper", LINUX, async (t) => {
    const scene = createScene(t);
    const scoreOf = (pid) => Number(readFileSync(`/proc/${pid}/oom_score_adj`, "utf8"));
    for (const oomScoreAdj of [undefined, 1000, 0]) {
      const supervisor = await scene.supervisor({ oomScoreAdj });
      await supervisor.spawn("cat");
      const { adapterPid, rootPid } = (await supervisor.listLeases()).at(-1);
      const own = scoreOf(process.pid);
      assert.deepEqual([adapterPid, rootPid].map(scoreOf), [
        Math.max(own, oomScoreAdj ?? 500),
        own,
      ]);
    }
  });

  test("warns of a limit that its back end cannot keep as asked", async (t) => {
    const options = {
      stateDir: createScene(t).stateDir,
      oomScoreAdj: 900,
      maxMemoryBytes: 99 * MIB,
    };
    const script = `(await import("acpx-lifecycle/leases")).createSupervisor(${JSON.stringify(options)})`;
    const { stderr } = await execa(process.execPath, ["-e", script], { env: PORTABLE });
    assert.match(stderr, /oomScoreAdj has no effect.*maxMemoryBytes counts memory/s);
  });

  test("names a wrong or misspelt option", async (t) => {
    const scene = createScene(t);
    await assert.rejects(scene.supervisor({ graceMs: "5" }), /expected number.*graceMs/s);
    const supervisor = await scene.supervisor({ eofgrace: 5 });
    await assert.rejects(supervisor.spawn("cat", "--stdio"), /expected array.*args/s);
    await until("it has warned", () =>
      scene.events.some(({ reason }) => /"eofGraceMs"/.test(reason)),
    );
  });
});

test("acpx-lifecycle/leases loads no ACPX", async () => {
  const script = `
    const { registerHooks } = await import("node:module");
    registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });
    await import("acpx-lifecycle/leases");`;
  const { stdout } = await execa(process.execPath, ["-e", script], { cwd: inPackage("") });
  assert.match(stdout, /dist\/leases\/supervisor\.js/);
  assert.doesNotMatch(stdout, /node_modules\/(acpx|@agentclientprotocol)\/|dist\/controller/);
});
