/** What the wrapper does with the text and the streams that it is given. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { FULL_MATRIX, LINUX, UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { isRunning } from "../support/witness.ts";

const HOSTILE = "a\x1b]0;title\x07\r\u009b\u202eb";
// eslint-disable-next-line no-control-regex
const ACTIVE = /[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]/;
const sh = (script, ...args) => execa("sh", ["-c", script, WRAPPER, ...args], { reject: false });

test("no handshake is written to a file", UNIX, async (t) => {
  const file = join(createScene(t).folder, "out");
  await sh('"$0" -- echo hello >"$1"', file);
  assert.equal(readFileSync(file, "utf8"), "hello\n");
});

describe("an argument", UNIX, () => {
  test("that is not UTF-8 is refused, with the remedy", async () => {
    const refused = await sh(String.raw`"$0" -- echo ok "$(printf 'caf\351')"`);
    assert.deepEqual([refused.exitCode, refused.stdout], [2, ""]);
    assert.match(refused.stderr, /argument 4 is not UTF-8.*variable/);
  });

  test("that is not UTF-8 can be given in a variable", LINUX, async () => {
    const script = String.raw`V=$(printf '\351') "$0" --no-handshake -- sh -c 'printf %s "$V"' | od -An -tx1`;
    assert.equal((await sh(script)).stdout.trim(), "e9");
  });

  test("that has a true replacement character is passed on", LINUX, async () => {
    const { stdout } = await execa(WRAPPER, ["--no-handshake", "--", "echo", "", "a\ufffdb"]);
    assert.equal(stdout, " a\ufffdb");
  });
});

describe("control characters are escaped", UNIX, () => {
  for (const [where, args] of Object.entries({
    "an unknown option": [`--${HOSTILE}`, "--", "true"],
    "a number": ["--grace-ms", HOSTILE, "--", "true"],
    "a command with no --": [HOSTILE],
    "a missing command": ["--", HOSTILE],
  })) {
    test(`in ${where}`, async () => {
      const { stderr } = await execa(WRAPPER, args, { reject: false });
      assert.match(stderr, /a\\u001b/);
      assert.doesNotMatch(stderr, ACTIVE);
    });
  }

  test("in the name of a process that is spared", LINUX, async (t) => {
    const { treeFolder } = createScene(t);
    const daemon = `printf %s "$1" >/proc/$$/comm; : >"$0/ready"; while [ -d "$0" ]; do sleep 0.1; done`;
    const script = `ACPX_LIFECYCLE_KEEP=1 setsid sh -c '${daemon}' "$0" "$1" >/dev/null 2>&1 &
      until [ -e "$0/ready" ]; do sleep 0.02; done`;
    const { stderr } = await execa(WRAPPER, [
      "--",
      "sh",
      "-c",
      script,
      treeFolder,
      "a\u009b\u202e\x1b",
    ]);
    assert.match(stderr, /spared .*"a\\u009b\\u202e\\u001b"/);
    assert.doesNotMatch(stderr, ACTIVE);
  });
});

describe("a lone wrapper that is killed", LINUX, () => {
  test("takes its command along from its first system call after the spawn", async (t) => {
    const log = join(createScene(t).folder, "calls");
    await execa("strace", [
      "-o",
      log,
      "-e",
      "trace=!munmap,rt_sigprocmask,futex,mmap,madvise,brk,mprotect",
      "-e",
      "signal=none",
      WRAPPER,
      "--",
      "sleep",
      "0.2",
    ]);
    const calls = readFileSync(log, "utf8").split("\n");
    const [spawned, ...next] = calls.slice(calls.findIndex((call) => call.includes("CLONE_VFORK")));
    const armed = new RegExp(`^fcntl\\(\\d+, F_SETOWN, -${/= (\d+)$/.exec(spawned)[1]}\\)`);
    for (const call of next.slice(0, 2)) assert.match(call, armed);
  });

  test("as soon as its handshake has come leaves no command running", async (t) => {
    const { treeFolder } = createScene(t);
    for (let round = 0; round < (FULL_MATRIX ? 50 : 5); round++) {
      const wrapper = spawn(WRAPPER, ["--", "perl", "-e", "sleep 100", treeFolder], {
        detached: true,
      });
      const { adapterPid } = JSON.parse(await once(wrapper.stdout, "data")).params;
      process.kill(-wrapper.pid, "SIGKILL");
      await until("the command has gone", async () => !(await isRunning(adapterPid)));
    }
  });
});
