import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { execa } from "execa";
import manifest from "../../package.json" with { type: "json" };
import { inPackage, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { CHOSEN_BACK_ENDS, FULL_MATRIX, LINUX, UNIX } from "../support/systems.ts";

const FORMS = {
  binary: [WRAPPER],
  script: [process.execPath, inPackage("dist/wrapper/acpx-wrapper.cjs")],
};

const AWKWARD = [
  "a b",
  "",
  "it's",
  '"q"',
  "$HOME",
  "`id`",
  "back\\slash",
  "naïve 日本",
  "--",
  "--help",
  "a\nb",
];

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  const wrap = (command, options = {}) =>
    execa(WRAPPER, ["--no-handshake", "--", ...command], {
      reject: false,
      ...options,
      env: { ...env, ...options.env },
    });

  describe(`the wrapper is transparent, on the ${backEnd} back end`, UNIX, () => {
    const megabytes = FULL_MATRIX ? 100 : 10;
    test(`${megabytes} MB pass each way unchanged, to a slow reader`, async () => {
      const input = randomBytes(megabytes * 1_000_000);
      const child = spawn(WRAPPER, ["--no-handshake", "--", "cat"], {
        env: { ...process.env, ...env },
      });
      child.stdin.end(input);
      const received = createHash("sha256");
      let chunks = 0;
      for await (const chunk of child.stdout) {
        received.update(chunk);
        if (chunks++ % 50 === 0) await setTimeout(10);
      }
      assert.equal(received.digest("hex"), createHash("sha256").update(input).digest("hex"));
    });

    test("it exits with the adapter's code, and adds nothing to its output", async () => {
      const { exitCode, stdout, stderr } = await wrap([
        "sh",
        "-c",
        "echo out; echo err >&2; exit 23",
      ]);
      assert.deepEqual(
        { exitCode, stdout, stderr },
        { exitCode: 23, stdout: "out", stderr: "err" },
      );
    });

    for (const signal of ["TERM", "KILL", "INT", "PIPE", "USR1", "ALRM"]) {
      test(`it dies by SIG${signal} if the adapter did`, async () => {
        assert.equal((await wrap(["sh", "-c", `kill -${signal} $$`])).signal, `SIG${signal}`);
      });
    }

    test("a missing command gives 127, and one that cannot be run gives 126", async (t) => {
      const file = join(createScene(t).folder, "plain");
      writeFileSync(file, "");
      const [missing, denied] = [await wrap(["no-such-adapter"]), await wrap([file])];
      assert.deepEqual([missing.exitCode, denied.exitCode], [127, 126]);
      assert.match(missing.stderr, /"no-such-adapter" was not found\. Install it/);
      assert.match(denied.stderr, /plain" cannot be run .* executable/);
    });

    test("a secret in the program's place is not repeated", async () => {
      for (const { args, cause } of [
        { args: ["--", "TOKEN=hunter2", "cat"], cause: /"TOKEN=…" is not a program.* "env"/ },
        { args: ["--", "agent --token hunter2"], cause: /"agent …" was not found/ },
        { args: ["--", "/dev/null/agent hunter2"], cause: /agent …" cannot be run/ },
        { args: ["TOKEN=hunter2", "--", "cat"], cause: /put "--" before "TOKEN=…"/ },
      ]) {
        const { stderr } = await execa(WRAPPER, args, { env, reject: false });
        assert.match(stderr, cause);
        assert.doesNotMatch(stderr, /hunter2/);
      }
    });

    test("arguments arrive exactly", async () => {
      const script = "console.log(JSON.stringify(process.argv.slice(1)))";
      assert.deepEqual(
        JSON.parse((await wrap(["node", "-e", script, "--", ...AWKWARD])).stdout),
        AWKWARD,
      );
    });

    test("real Node runs, with its environment intact and NODE_OPTIONS applied once", async (t) => {
      const preload = join(createScene(t).folder, "preload.cjs");
      writeFileSync(preload, 'console.error("preloaded")');
      const variables = { NODE_OPTIONS: `--require ${preload}`, "odd.name-1": "a=b\nc" };
      const script = "JSON.stringify([require('node:sea').isSea(), process.env])";
      const [wrapped, direct] = [
        await wrap(["node", "-p", script], { env: variables }),
        await execa("node", ["-p", script], { env: { ...env, ...variables } }),
      ];
      const [isSea, seen] = JSON.parse(wrapped.stdout);
      if (backEnd !== "linux") delete seen.ACPX_WRAPPER_TREE;
      assert.deepEqual([isSea, seen], JSON.parse(direct.stdout));
      assert.equal(wrapped.stderr, "preloaded");
    });

    test("it can wrap itself", async () => {
      const { exitCode, stdout } = await wrap(
        [WRAPPER, "--no-handshake", "--", "sh", "-c", "cat; exit 7"],
        { input: "hi" },
      );
      assert.deepEqual({ exitCode, stdout }, { exitCode: 7, stdout: "hi" });
    });
  });
}

describe("the wrapper on Linux", LINUX, () => {
  test("dies by a real-time signal if the adapter did", async () => {
    const script = '"$0" --no-handshake -- sh -c "kill -40 \\$\\$"; echo $?';
    assert.equal((await execa("sh", ["-c", script, WRAPPER])).stdout, "168");
  });

  for (const [form, [program, ...front]] of Object.entries(FORMS)) {
    test(`the ${form} leaves the adapter no ignored signal, blocked signal or extra descriptor`, async () => {
      const script = `grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/$$/fd
        grep -h flags /proc/$$/fdinfo/[012]`;
      const args = [...front, "--no-handshake", "--", "sh", "-c", script];
      const { stdout } = await execa(program, args);
      assert.match(stdout, /^SigBlk:\t0+\nSigIgn:\t0+\n0\n1\n2/);
      assert.equal(stdout, (await execa("sh", ["-c", script])).stdout);
    });
  }

  test("runs an executable script that has no #! line", async (t) => {
    const script = join(createScene(t).folder, "bare");
    writeFileSync(script, 'echo "ran $1"', { mode: 0o755 });
    assert.equal((await execa(WRAPPER, ["--no-handshake", "--", script, "a b"])).stdout, "ran a b");
  });
});

describe("the wrapper's own output", UNIX, () => {
  for (const [form, front] of Object.entries(FORMS)) {
    test(`the handshake of the ${form} is one line that names its lease, itself and a new group`, async () => {
      const env = {
        ...process.env,
        OPENCLAW_ACPX_LEASE_ID: "L",
        OPENCLAW_GATEWAY_INSTANCE_ID: "G",
      };
      const child = spawn(
        front[0],
        [...front.slice(1), "--", "sh", "-c", "read x; echo $$ $(ps -o pgid= -p $$)"],
        { env },
      );
      const line = String(await once(child.stdout, "data"));
      child.stdin.end("\n");
      const [adapterPid, processGroupId] = String(await once(child.stdout, "data"))
        .split(" ")
        .map(Number);

      const params = {
        version: 1,
        leaseId: "L",
        gatewayInstanceId: "G",
        rootPid: child.pid,
        adapterPid,
        processGroupId,
      };
      assert.equal(
        line,
        `${JSON.stringify({ jsonrpc: "2.0", method: "_acpx/wrapper_ready", params })}\n`,
      );
      assert.equal(processGroupId, adapterPid);
    });
  }

  test("--print-path names the binary, which runs with no Node on the PATH", async () => {
    const script = [inPackage("dist/wrapper/acpx-wrapper.cjs"), "--print-path"];
    const { stdout: path } = await execa(process.execPath, script);
    assert.equal(path, WRAPPER);
    const bare = { extendEnv: false, env: { PATH: "/nowhere" } };
    assert.equal((await execa(path, ["--print-path"], bare)).stdout, WRAPPER);
  });

  test("--help and --version", async () => {
    assert.match((await execa(WRAPPER, ["--help"])).stdout, /^Usage: acpx-wrapper .*--keep NAME/);
    assert.equal((await execa(WRAPPER, ["--version"])).stdout, manifest.version);
  });

  for (const { args, cause } of [
    { args: [], cause: /expected a command after "--"/ },
    { args: ["cat"], cause: /put "--" before "cat"/ },
    {
      args: ["--grace-ms", "soon", "--", "cat"],
      cause: /--grace-ms expects a whole number .* "soon"/,
    },
    { args: ["--grace-ms=-1", "--", "cat"], cause: /--grace-ms expects a whole number/ },
    { args: ["--eof-grace-ms=1.5", "--", "cat"], cause: /--eof-grace-ms expects a whole .* "1.5"/ },
    {
      args: ["--eof-grace-ms=2147483648", "--", "cat"],
      cause: /--eof-grace-ms .* up to 2147483647/,
    },
    { args: ["--eof-grace-ms", "--", "cat"], cause: /--eof-grace-ms.* argument missing/ },
    { args: ["--grace", "--", "cat"], cause: /Unknown option '--grace'/ },
  ]) {
    test(`"${args.join(" ")}" is a usage error`, async () => {
      const { exitCode, stdout, stderr } = await execa(WRAPPER, args, { reject: false });
      assert.deepEqual({ exitCode, stdout }, { exitCode: 2, stdout: "" });
      assert.match(stderr, cause);
      assert.match(stderr, /Usage: /);
    });
  }
});
