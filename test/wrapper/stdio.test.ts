import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { execa } from "execa";
import { inPackage, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { AS_USER, CHOSEN_BACK_ENDS, LINUX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";
import { createOpenScene, openChannel } from "./support.ts";

const QUICK = ["--no-handshake", "--grace-ms=50"];

function start(t, [command, ...args], options = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, ...options.env } });
  t.after(() => child.kill());
  return child;
}

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  describe(`a stream that a lingering command closes, on the ${backEnd} back end`, UNIX, () => {
    const closing = (fd) => ["sh", "-c", `echo last >&2; echo last; exec sleep 60 ${fd}>&-`];

    for (const options of [[], ["--no-handshake"]]) {
      test(`the client sees the end of stdout (options: ${options.join() || "none"})`, async (t) => {
        const wrapper = start(t, [WRAPPER, ...options, "--", ...closing(1)], { env });
        assert.match(await text(wrapper.stdout), /^last$/m);
        assert.ok(await isRunning(wrapper.pid));
      });
    }

    test("the client's write to stdin fails", async (t) => {
      const wrapper = start(t, [WRAPPER, "--", ...closing(0)], { env });
      wrapper.stdin.on("error", () => {});
      await until("a write fails", () => (wrapper.stdin.write("x"), wrapper.stdin.errored));
      assert.ok(await isRunning(wrapper.pid));
    });

    test("a host with a channel sees the end of stderr", async (t) => {
      const { child } = openChannel(t, [WRAPPER, "--", ...closing(2)], { env });
      assert.equal(await text(child.stderr), "last\n");
      assert.ok(await isRunning(child.pid));
    });
  });

  describe(`--eof-grace-ms, on the ${backEnd} back end`, { ...LINUX, concurrency: 2 }, () => {
    const SERVER = '$MEMBER daemon session orphan; cat >"$TREE/input"; exec $MEMBER server';

    for (const { kind, front } of [
      { kind: "socket", front: [] },
      { kind: "pipe", front: ["sh", "-c", 'cat | "$@"', "sh"] },
    ]) {
      test(`an ordinary user's tree ends that long after a ${kind} is closed, with its input whole`, async (t) => {
        const scene = createOpenScene(t);
        const bystander = await scene.bystander();
        const wrapper = [scene.wrapper, ...QUICK, "--eof-grace-ms=1000", "--", "sh", "-c", SERVER];
        const client = start(t, [...front, ...AS_USER, ...wrapper], {
          env: { ...env, ...scene.env },
        });
        await scene.ready("daemon");

        const closedAt = performance.now();
        client.stdin.end("every byte");
        await once(client, "exit");

        assert.ok(performance.now() - closedAt >= 990);
        assert.equal(readFileSync(join(scene.treeFolder, "input"), "utf8"), "every byte");
        assert.deepEqual(await scene.survivors(), []);
        await bystander.assertUntouched();
      });
    }

    test("stdin that was closed before the start counts", async () => {
      const script = `: | "$0" --eof-grace-ms 0 -- sleep 60; echo $?`;
      assert.match((await execa("sh", ["-c", script, WRAPPER], { env })).stdout, /\n143$/);
    });

    test("input is no hang-up, and stdin stays blocking", async (t) => {
      const script = "read a; sleep 0.2; read b; echo $a $b; grep flags /proc/self/fdinfo/0";
      const wrapper = start(t, [WRAPPER, ...QUICK, "--eof-grace-ms=0", "--", "sh", "-c", script], {
        env,
      });
      wrapper.stdin.write("one\ntwo\n");
      assert.equal(await text(wrapper.stdout), "one two\nflags:\t02\n");
    });

    test("a command that exits by itself is not waited for", async () => {
      const args = [...QUICK, "--eof-grace-ms=600000", "--", "cat"];
      assert.equal((await execa(WRAPPER, args, { env, input: "hi" })).stdout, "hi");
    });

    for (const { name, options, stdin, warning } of [
      { name: "without the flag a hang-up ends nothing", options: [], stdin: { input: "" } },
      {
        name: "on the null device the flag ends nothing, and says so",
        options: ["--eof-grace-ms=0"],
        stdin: { stdin: "ignore" },
        warning: /--eof-grace-ms cannot see the end of input: stdin is not a pipe/,
      },
    ]) {
      test(name, async () => {
        const args = [...QUICK, ...options, "--", "sh", "-c", "cat; sleep 0.3; echo alive"];
        const { stdout, stderr } = await execa(WRAPPER, args, { env, ...stdin });
        assert.equal(stdout, "alive");
        assert.match(stderr, warning ?? /^$/);
      });
    }
  });
}

test("the script leaves the command's streams blocking", LINUX, async () => {
  const probe = ["sh", "-c", "grep -h flags /proc/self/fdinfo/[012]"];
  const args = [inPackage("dist/wrapper/acpx-wrapper.cjs"), ...QUICK, "--", ...probe];
  assert.equal((await execa(process.execPath, args)).stdout, "flags:\t02\nflags:\t02\nflags:\t02");
});

describe("--eof-grace-ms on Linux", { ...LINUX, concurrency: 2 }, () => {
  test("neither unread input nor the wait wakes the wrapper", async (t) => {
    const args = ["--eof-grace-ms=600000", "--", "sleep", "60"];
    const wrapper = start(t, [WRAPPER, ...args]);
    await once(wrapper.stdout, "data");
    const activity = () =>
      readdirSync(`/proc/${wrapper.pid}/task`)
        .map((task) => readFileSync(`/proc/${wrapper.pid}/task/${task}/status`, "utf8"))
        .flatMap((status) => status.match(/^(State|\w+_switches):.*/gm))
        .join();
    const isStill = async () => {
      const before = activity();
      await setTimeout(300);
      return before === activity() && !before.includes("running");
    };

    wrapper.stdin.write("unread");
    await until("the wrapper is still", isStill);
    wrapper.stdin.end();
    await until("the wrapper is still again", isStill);
  });

  for (const { name, end } of [
    { name: "is killed", end: (editor) => editor.kill("SIGKILL") },
    { name: "closes stdin", end: (editor) => editor.stdin.write("close") },
  ]) {
    test(`under npx, the tree ends when the editor ${name}`, async (t) => {
      const scene = createScene(t);
      const bystander = await scene.bystander();
      const bin = join(scene.folder, "node_modules/.bin");
      mkdirSync(bin, { recursive: true });
      const bundle = JSON.stringify(inPackage("dist/wrapper/acpx-wrapper.cjs"));
      const link = `#!/usr/bin/env node\nrequire(${bundle});`;
      writeFileSync(join(bin, "acpx-wrapper"), link, { mode: 0o755 });
      const script = `const { stdin } = child_process.spawn("npx", JSON.parse(process.env.ARGS));
                      process.stdin.on("data", () => stdin.end());`;
      const args = ["--offline", "acpx-wrapper", ...QUICK, "--eof-grace-ms=50", "--"];
      const env = {
        ARGS: JSON.stringify([...args, ...scene.shape("own-session")]),
        npm_config_cache: join(scene.folder, "cache"),
        npm_config_update_notifier: "false",
      };
      const editor = start(t, [process.execPath, "-e", script], { cwd: scene.folder, env });
      await scene.grown();
      end(editor);
      await scene.cleared();
      await bystander.assertUntouched();
    });
  }
});
