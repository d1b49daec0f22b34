import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { createPlainState, KEY } from "../controller/plain-state.ts";
import { killBoth } from "../support/host.ts";
import { openSession } from "../support/open-session.ts";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, session } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";
import { cli, cliIn, settledSnapshot, snapshot } from "./support.ts";

const DAY_MS = 86_400_000;

/** A Gateway's state with one live session, and one orphan whose daemon has a hostile name. */
async function crowdedMachine(t) {
  const scene = createScene(t);
  const stateDir = join(scene.folder, "acpx");
  const [dead, live] = [await scene.host({ stateDir }), await scene.host({ stateDir })];
  const retitled = [
    "perl",
    "-e",
    'exit if fork; $0 = "\\e[2Jx\\n\\xc2\\x9b"; open F, ">", $ARGV[0]; print F $$; close F; sleep 100',
  ];
  await dead.call(
    "say",
    await dead.call("ensureSession", session("orphan\x1b[31m")),
    runPrompt([...retitled, join(scene.treeFolder, "ready")]),
  );
  const daemon = await scene.grown();
  await killBoth(dead, (await dead.call("listLeases"))[0]);
  scene.defer(() => cli(["reap", "--state-dir", stateDir]));
  const handle = await live.call(
    "ensureSession",
    session("agent:codex:acp:1", { spawnedBy: "agent:main:main" }),
  );
  return {
    scene,
    daemon,
    env: { OPENCLAW_STATE_DIR: scene.folder },
    answers: () => live.call("say", handle, "a"),
  };
}

describe("acpx-lifecycle ps and reap", LINUX, () => {
  test("ps draws each tree with its owner and verdict, with controls escaped, and writes nothing", async (t) => {
    const { scene, daemon, env } = await crowdedMachine(t);
    const before = await settledSnapshot(scene.folder);
    const [text, json] = [
      await cli(["ps"], env),
      await cli(["ps", "--json", "--state-dir", scene.folder]),
    ];

    assert.deepEqual([text.exitCode, json.exitCode], [3, 3]);
    assert.match(
      text.stdout,
      /agent:codex:acp:1 {2}agent codex, owner agent:main:main, idle for [\dms ]+, in \S+, \d+ MiB, \d+\.\ds of CPU, 2 processes\n {2}live {2}lease \w{8}: started by pid \d+\n {2}└─ acpx-wrapper \(\d+\) {2}[\dms ]+, \d+ MiB, \d+% CPU\n {5}└─ node/,
    );
    assert.match(
      text.stdout,
      new RegExp(
        `ORPHAN .*the program that started it has died.*\\n  └─ \\\\u001b\\[2Jx\\\\u000a\\\\u009b \\(${daemon}\\)`,
      ),
    );
    for (const { stdout } of [text, json])
      assert.doesNotMatch(stdout.replaceAll("\n", ""), /\p{Cc}/u);
    assert.deepEqual(
      JSON.parse(json.stdout)
        .trees.map(({ status }) => status)
        .sort(),
      ["live", "orphan"],
    );
    assert.deepEqual(snapshot(scene.folder), before);
  });

  test("a dry run changes nothing, and a reap stops only the orphan", async (t) => {
    const { scene, daemon, env, answers } = await crowdedMachine(t);
    const before = await settledSnapshot(scene.folder);

    const dry = await cli(["reap", "--dry-run"], env);
    assert.match(dry.stdout, new RegExp(`would stop .*\\(${daemon}\\)`));
    assert.match(dry.stdout, /still in use: the program that started it is running/);
    assert.deepEqual(snapshot(scene.folder), before);
    assert.ok(await isRunning(daemon));

    const { exitCode, stdout } = await cli(["reap", "--json"], env);
    assert.equal(exitCode, 0);
    assert.deepEqual(
      JSON.parse(stdout)
        .trees.map(({ outcome }) => outcome)
        .sort(),
      ["hosted", "stopped"],
    );
    assert.equal(await isRunning(daemon), false);
    assert.equal(await answers(), "a;");
    assert.equal((await cli(["ps"], env)).exitCode, 0);
  });

  test("a terminal gets colour, unless NO_COLOR is set", async (t) => {
    const { env } = await crowdedMachine(t);
    const onTerminal = async (more) => {
      const options = {
        env: {
          PATH: process.env.PATH,
          TERM: "xterm-256color",
          NODE: process.execPath,
          CLI,
          ...env,
          ...more,
        },
        extendEnv: false,
      };
      return (await execa("script", ["-qc", '"$NODE" "$CLI" ps', "/dev/null"], options)).stdout;
    };
    assert.ok((await onTerminal({})).includes("\x1b[31mORPHAN"));
    assert.ok(!(await onTerminal({ NO_COLOR: "1" })).includes("\x1b"));
  });

  test("an empty state directory stays empty, and a missing one is an error with a remedy", async (t) => {
    const { stateDir } = createScene(t);
    const missing = await cli(["ps", "--state-dir", stateDir]);
    assert.equal(missing.exitCode, 1);
    assert.match(missing.stderr, /no state directory at .*--state-dir/);

    mkdirSync(stateDir);
    for (const command of ["ps", "reap", "history"])
      assert.equal((await cli([command, "--state-dir", stateDir])).exitCode, 0);
    assert.deepEqual(readdirSync(stateDir), []);
  });
});

describe("beside a host with other settings", LINUX, () => {
  test("run expires no lease that the host's retentionMs keeps", async (t) => {
    const { scene, controller, handle } = await openSession(t, [], { retentionMs: 30 * DAY_MS });
    await controller.closeSession({ handle });
    const [{ leaseId }] = await controller.listLeases();
    const path = join(scene.stateDir, "leases", "finished", `${leaseId}.json`);
    const longAgo = { startedAt: Date.now() - 10 * DAY_MS, endedAt: Date.now() - 10 * DAY_MS };
    writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...longAgo }));

    assert.equal((await cliIn(scene, "run")).exitCode, 0);
    assert.ok(existsSync(path));
    await controller.configure({ retentionMs: undefined });
    assert.equal((await cliIn(scene, "run")).exitCode, 0);
    assert.ok(!existsSync(path));
  });

  test("stop ends the agent of a record without a lease, unless the host has legacy: false", async (t) => {
    const { scene, options, stateDir, commands, run } = createPlainState(t);
    await (await run(commands.A)).crash();
    const outcomes = async (...args) => {
      const { stdout } = await cliIn({ stateDir }, ...args, "--json");
      return JSON.parse(stdout).trees.map(({ outcome, status }) => outcome ?? status);
    };

    await scene.controller({ ...options, legacy: false });
    assert.deepEqual(await outcomes("stop", KEY), []);
    assert.equal((await cliIn({ stateDir }, "run")).exitCode, 0);
    assert.equal((await scene.survivors()).length, 1);

    await scene.controller(options);
    assert.deepEqual(await outcomes("reap"), []);
    assert.deepEqual(await outcomes("stop", KEY), ["stopped"]);
    assert.deepEqual(await scene.survivors(), []);
  });
});
