/** What a bash tool needs of a supervisor. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { devServer } from "../support/server.ts";
import { shellLine } from "../support/shell.ts";
import { LINUX } from "../support/systems.ts";

async function prepare(t, options) {
  const scene = createScene(t);
  return { scene, ...(await scene.supervisor(options)) };
}

describe("stdio", { ...LINUX, concurrency: 2 }, () => {
  test("can be ignored, and go to a file, as in child_process", async (t) => {
    const { scene, spawn } = await prepare(t);
    const log = join(scene.folder, "log");
    const fd = openSync(log, "w");
    const script = "readlink /proc/$$/fd/0; echo complaint >&2";
    const tree = await spawn("sh", ["-c", script], { stdio: ["ignore", "pipe", fd] });
    closeSync(fd);
    assert.deepEqual(
      [tree.stdin, tree.stderr, await text(tree.stdout)],
      [null, null, "/dev/null\n"],
    );
    await tree.ended;
    assert.equal(readFileSync(log, "utf8"), "complaint\n");
    const silent = await spawn("echo", [], { stdio: "ignore" });
    assert.deepEqual([silent.stdio, (await silent.ended).exitCode], [[null, null, null], 0]);
  });

  test("has further pipes, and the command gets no other descriptor", async (t) => {
    const { spawn } = await prepare(t);
    const tree = await spawn("sh", ["-c", "cat <&4; ls /proc/$$/fd"], {
      stdio: [null, "pipe", "pipe", "ignore", "pipe"],
    });
    tree.stdio[4].end("given\n");
    // Node leaves a high descriptor of the test's own caller open in every child.
    const lines = (await text(tree.stdout)).split("\n").filter((line) => !(line > 15));
    assert.deepEqual(lines, ["given", "0", "1", "2", "4", ""]);
  });

  test("that Node does not know is refused before a lease is stored", async (t) => {
    const { spawn, listLeases } = await prepare(t);
    await assert.rejects(spawn("true", [], { stdio: "pipes" }), /stdio/);
    assert.deepEqual(await listLeases(), []);
  });
});

describe("a limit for one tree", { ...LINUX, concurrency: 2 }, () => {
  const eater = ({ treeFolder }, ...args) => [
    "-c",
    '"$@"; echo next',
    "sh",
    "perl",
    fixture("eater.pl"),
    treeFolder,
    ...args,
  ];

  test("on time has an ending of its own, which an abort has not", async (t) => {
    const { spawn } = await prepare(t, { eofGraceMs: 600_000 });
    const controller = new AbortController();
    const aborted = await spawn("sleep", ["100"], {
      signal: controller.signal,
      timeoutMs: 600_000,
    });
    const late = await spawn("sleep", ["100"], { timeoutMs: 50 });
    controller.abort();
    const [first, second] = await Promise.all([aborted.ended, late.ended]);
    assert.deepEqual([first.cause, second.cause, second.signal], ["closed", "timeout", "SIGTERM"]);
  });

  test("on memory or processes ends that whole tree, and no other", async (t) => {
    const { scene, spawn } = await prepare(t);
    const free = await spawn("sh", eater(scene, "100", "12"));
    const large = await spawn("sh", eater(scene, "100"), { maxMemoryBytes: 50 * 2 ** 20 });
    const many = await spawn("sh", eater(scene, "0", "12"), { maxProcesses: 10 });
    assert.deepEqual([(await large.ended).cause, await text(large.stdout)], ["memory", ""]);
    assert.equal((await many.ended).stoppedBy, "maxProcesses");
    assert.equal((await free.stop({ eofGraceMs: 0 })).trees[0].ending.cause, "closed");
  });
});

describe("what a command leaves", { ...LINUX, concurrency: 2 }, () => {
  for (const how of ["stop", "shutdown"]) {
    test(`lingers, beyond the command's time limit, until ${how}`, async (t) => {
      const { scene, spawn, shutdown } = await prepare(t, { eofGraceMs: 0 });
      const server = devServer(scene);
      const tree = await spawn("sh", ["-c", `${shellLine(server.command)} &`], {
        linger: true,
        timeoutMs: 3000,
      });
      assert.deepEqual(await tree.exited, { exitCode: 0 });
      await (
        await spawn("sleep", ["100"], { timeoutMs: 3000 })
      ).ended;
      await server.assertUntouched();

      await (how === "stop" ? tree.stop() : shutdown());
      const { cause, exitCode, stopped } = await tree.ended;
      assert.deepEqual(
        [cause, exitCode, stopped.map(({ name }) => name)],
        [how === "stop" ? "closed" : how, 0, ["node"]],
      );
    });
  }

  test("is named in ended if it had to be stopped, and a clean run names nothing", async (t) => {
    const { spawn } = await prepare(t, { eofGraceMs: 300 });
    const cut = await (await spawn("bash", ["-c", "echo x | tee >(sleep 100; wc -l)"])).ended;
    assert.equal(cut.exitCode, 0);
    assert.ok(cut.stopped.some(({ name }) => name === "sleep"));
    assert.equal("stopped" in (await (await spawn("bash", ["-c", "echo x | cat"])).ended), false);
  });
});

describe("spawnChild, beside Node's own spawn", { ...LINUX, concurrency: 2 }, () => {
  /** Every event, with the fields that a caller would read then. */
  function watch(child) {
    const seen = [];
    for (const name of ["spawn", "exit", "error"]) {
      child.on(name, (...values) =>
        seen.push([name, ...values.map((value) => value?.code ?? value)]),
      );
    }
    return new Promise((resolve) =>
      child.on("close", (...status) =>
        resolve({ seen, status, fields: [child.exitCode, child.signalCode, child.killed] }),
      ),
    );
  }
  const CASES = {
    async "takes input at once, and gives its output and status"(spawn) {
      const child = spawn("sh", ["-c", "cat; echo unread >&2; exit 3"]);
      child.stdin.end("early");
      return Promise.all([watch(child), text(child.stdout)]);
    },
    "can be killed at once"(spawn) {
      const child = spawn("sleep", ["100"]);
      return Promise.all([watch(child), child.kill("SIGKILL")]);
    },
    "reports a missing program"(spawn) {
      return watch(spawn("no-such-program", []));
    },
    async "obeys an abort"(spawn) {
      const controller = new AbortController();
      const child = spawn("sleep", ["100"], { signal: controller.signal });
      const watching = watch(child);
      await once(child, "spawn");
      assert.ok(child.pid > 1);
      controller.abort();
      return watching;
    },
    async "talks over IPC"(spawn) {
      const script = 'process.once("message", (text) => process.send(`${text} back`))';
      const child = spawn(process.execPath, ["-e", script], {
        stdio: ["ignore", "ignore", "ignore", "ipc"],
      });
      child.send("there and");
      return Promise.all([
        watch(child),
        once(child, "message").then(([text]) => text),
        child.stdout,
      ]);
    },
  };
  for (const [name, run] of Object.entries(CASES)) {
    test(name, async (t) =>
      assert.deepEqual(await run((await prepare(t)).spawnChild), await run(spawn)),
    );
  }

  test("leaves nothing once its command has been killed", async (t) => {
    const { scene, spawnChild } = await prepare(t, { eofGraceMs: 0 });
    const child = spawnChild("sh", ["-c", '"$@"; sleep 100', "sh", ...scene.shape("daemon")]);
    await scene.grown();
    child.kill();
    await once(child, "close");
    assert.deepEqual(await scene.survivors(), []);
  });
});
