import assert from "node:assert/strict";
import { mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { killBoth } from "../support/host.ts";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, session } from "../support/sessions.ts";
import { LINUX, PORTABLE } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";

const cli = (args, env = {}) => execa(process.execPath, [CLI, ...args], { reject: false, env });
const snapshot = (folder) =>
  ["", ...readdirSync(folder, { recursive: true })].map((name) => [
    name,
    statSync(join(folder, name)).mtimeMs,
  ]);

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
  test("ps draws each tree with its owner and verdict, as inert text, and writes nothing", async (t) => {
    const { scene, daemon, env } = await crowdedMachine(t);
    const before = snapshot(scene.folder);
    const [text, json] = [
      await cli(["ps"], env),
      await cli(["ps", "--json", "--state-dir", scene.folder]),
    ];

    assert.deepEqual([text.exitCode, json.exitCode], [3, 3]);
    assert.match(
      text.stdout,
      /agent:codex:acp:1 {2}agent codex, owner agent:main:main\n {2}live {2}lease \w+ \(open\): its host is alive.*\n {2}└─ acpx-wrapper \(\d+\) {2}\d+s, \d+ MiB\n {5}└─ node/,
    );
    assert.match(
      text.stdout,
      new RegExp(
        `ORPHAN .*its host is dead.*\\n  └─ \\\\u001b\\[2Jx\\\\u000a\\\\u009b \\(${daemon}\\)`,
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
    const before = snapshot(scene.folder);

    const dry = await cli(["reap", "--dry-run"], env);
    assert.match(dry.stdout, new RegExp(`would stop .*\\(${daemon}\\)`));
    assert.match(dry.stdout, /left to its host: its host is alive/);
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
    for (const command of ["ps", "reap"])
      assert.equal((await cli([command, "--state-dir", stateDir])).exitCode, 0);
    assert.deepEqual(readdirSync(stateDir), []);
  });
});

describe("acpx-lifecycle doctor", LINUX, () => {
  test("clears a real tree three ways, and leaves no file", async (t) => {
    const { folder } = createScene(t);
    const { exitCode, stdout } = await cli(["doctor", "--state-dir", folder]);
    assert.equal(exitCode, 0, stdout);
    assert.equal(stdout.match(/^ok .* is stopped when /gm).length, 3);
    assert.deepEqual(readdirSync(folder), []);
  });

  test("finds the gaps of the portable back end, each with a remedy", async (t) => {
    const { exitCode, stdout } = await cli(
      ["doctor", "--json", "--state-dir", createScene(t).folder],
      PORTABLE,
    );
    const gaps = JSON.parse(stdout).checks.filter(({ ok }) => !ok);
    assert.equal(exitCode, 3);
    assert.equal(gaps.length, 3);
    for (const { finding, remedy } of gaps) {
      assert.match(remedy, /Process groups cannot hold it/);
      assert.ok(finding.includes("escapes"));
    }
  });
});
