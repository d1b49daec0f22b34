// Installs the package as its users do, outside the checkout. Needs git, tar and the npm registry.
import assert from "node:assert/strict";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";
import { UNIX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";
import { pack } from "./pack.ts";

const top = realpathSync(mkdtempSync(join(tmpdir(), "package-")));
const repository = join(top, "repository");
/** Without the Node and the tools that npm put on the PATH for this script. */
const MACHINE = {
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.endsWith(join("node_modules", ".bin")))
    .join(delimiter),
};
/** The machine's Node may be able to build the package, yet too old to run it. */
const SUPPORTED_NODE = { PATH: dirname(process.execPath) + delimiter + MACHINE.PATH };
let tarball;

/** A repository of the files as they are now, committed or not. */
async function snapshot() {
  const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const { stdout } = await execa("git", listing, { cwd: inPackage("") });
  for (const file of stdout.split("\0").filter((file) => file && existsSync(inPackage(file)))) {
    cpSync(inPackage(file), join(repository, file));
  }
  const git = execa({ cwd: repository, env: { GIT_CONFIG_GLOBAL: "/dev/null" } });
  await git`git init`;
  await git`git add --all`;
  await git`git -c user.name=test -c user.email=test@example.com commit --message=snapshot`;
}

async function install(t, ...args) {
  const cwd = mkdtempSync(join(top, "a project "));
  t.after(() => rmSync(cwd, { recursive: true, force: true }));
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  await execa("npm", ["install", "--no-audit", "--no-fund", ...args], { cwd, env: MACHINE });

  const options = { cwd, env: SUPPORTED_NODE, reject: false };
  const command = (name, ...args) => execa(join(cwd, "node_modules", ".bin", name), args, options);
  const lifecycle = (...args) =>
    command("acpx-lifecycle", ...args, "--state-dir", join(cwd, "state"));
  return { cwd, installed: join(cwd, "node_modules", "acpx-lifecycle"), command, lifecycle };
}

/** Returns the name of the wrapper that the session ran under. */
async function assertCommandsWork({ cwd, command, lifecycle }) {
  const run = await lifecycle("run", "--json", "--prompt", "ping");
  assert.equal(run.exitCode, 0, run.stderr);
  const { reply, trees } = JSON.parse(run.stdout);
  assert.match(reply, /You said "ping"/);
  assert.deepEqual(
    trees.map(({ outcome }) => outcome),
    ["stopped"],
  );
  assert.equal(await isRunning(reply.match(/pid (\d+)/)[1]), false);

  const wrapped = await command("acpx-wrapper", "--", "sh", "-c", "exit 23");
  assert.equal(wrapped.exitCode, 23, wrapped.stderr);
  assert.equal(JSON.parse(wrapped.stdout).method, "_acpx/wrapper_ready");
  const files = readdirSync(join(cwd, "state"), { recursive: true });
  return files.join("\n").match(/acpx-wrapper.*/)[0];
}

async function assertConsumerWorks({ cwd }) {
  cpSync(inPackage("test/package/consumer.ts"), join(cwd, "consumer.ts"));
  const flags = [
    "--strict",
    "--skipLibCheck",
    "false",
    "--module",
    "nodenext",
    "--target",
    "es2023",
  ];
  const types = ["--types", "node", "--typeRoots", inPackage("node_modules/@types")];
  await execa(inPackage("node_modules/.bin/tsc"), [...flags, ...types, "consumer.ts"], { cwd });

  const { stdout } = await execa(process.execPath, ["consumer.js"], { cwd });
  const { visible, wrapperBinaryPath } = JSON.parse(stdout);
  assert.equal(visible, true);
  assert.ok(wrapperBinaryPath.startsWith(cwd), wrapperBinaryPath);
  assert.match((await execa(wrapperBinaryPath, ["--version"])).stdout, /\d+\.\d+\.\d+/);
}

async function findingsOf({ lifecycle }) {
  const { stdout, stderr } = await lifecycle("doctor", "--json");
  assert.ok(stdout, stderr);
  return JSON.parse(stdout)
    .checks.map(({ finding }) => finding)
    .join("\n");
}

async function assertUnpacksAnywhere(file) {
  const { stdout } = await execa("tar", ["-tvzf", file], { lines: true });
  assert.deepEqual(
    stdout.filter((line) => !line.startsWith("-")),
    [],
    "npm drops links, and OpenClaw refuses them",
  );
  assert.deepEqual(
    stdout.filter((line) => /package\/(test|\.cache|node_modules\/(koffi|node-))/.test(line)),
    [],
  );
}

describe("the package", UNIX, () => {
  before(async () => {
    await snapshot();
    await execa("git", ["clone", repository, join(top, "clone")]);
    tarball = await pack(join(top, "clone"), top, { env: MACHINE });
  });
  after(() => rmSync(top, { recursive: true, force: true }));

  test("the very first npm start in a clone runs a turn, whichever Node the machine has", async () => {
    const cwd = join(top, "first-start");
    await execa("git", ["clone", repository, cwd]);
    const env = { ...MACHINE, OPENCLAW_STATE_DIR: join(top, "first-state") };
    const { stdout } = await execa("npm", ["start"], { cwd, env });
    assert.match(stdout, /lease \w+ is closed/);
    assert.equal(await isRunning(stdout.match(/pid (\d+)/)[1]), false);
  });

  test("packs from a fresh clone, to plain files that publint accepts", async () => {
    await assertUnpacksAnywhere(tarball);
    const { stdout } = await execa(inPackage("node_modules/.bin/publint"), ["--strict", tarball]);
    assert.match(stdout, /All good/);
  });

  test("packs to plain files after npm ci has run the install scripts too", async () => {
    const [cwd, destination] = [join(top, "clone"), join(top, "second-pack")];
    await execa("npm", ["ci", "--no-audit", "--no-fund"], { cwd, env: MACHINE });
    mkdirSync(destination);
    await assertUnpacksAnywhere(await pack(cwd, destination, { env: MACHINE }));
  });

  const SOURCES = [
    { name: "the tarball", args: () => [tarball] },
    { name: "the tarball, with --ignore-scripts", args: () => [tarball, "--ignore-scripts"] },
    { name: "a git URL", args: () => [`git+${pathToFileURL(repository)}`] },
  ];
  for (const { name, args } of SOURCES) {
    test(`from ${name}, both commands work and a strict consumer compiles`, async (t) => {
      const project = await install(t, ...args());
      assert.equal(await assertCommandsWork(project), "acpx-wrapper");
      await assertConsumerWorks(project);
      assert.equal(existsSync(join(project.cwd, "node_modules", "openclaw")), false);
    });
  }

  test("offline, with an empty cache, it loses nothing on the platform that built it", async (t) => {
    const project = await install(t, tarball, "--offline", "--cache", join(top, "empty-cache"));
    assert.equal(existsSync(join(project.cwd, "node_modules", "koffi")), false);
    assert.equal(await assertCommandsWork(project), "acpx-wrapper");
    assert.doesNotMatch(await findingsOf(project), /because/);
  });

  test("another platform gets its own koffi addon from the registry", async (t) => {
    const cpu = process.arch === "x64" ? "arm64" : "x64";
    const { cwd } = await install(t, tarball, "--ignore-scripts", "--os=linux", `--cpu=${cpu}`);
    assert.deepEqual(readdirSync(join(cwd, "node_modules", "@koromix")), [`koffi-linux-${cpu}`]);
  });

  test("built for another platform, it runs the wrapper on the host's Node, and doctor says so", async (t) => {
    const project = await install(t, tarball, "--ignore-scripts");
    const manifest = join(project.installed, "dist", "bin", "manifest.json");
    writeFileSync(
      manifest,
      JSON.stringify({ ...JSON.parse(readFileSync(manifest, "utf8")), arch: "s390x" }),
    );
    for (const file of readdirSync(project.installed, { recursive: true })) {
      const isNative = /\.node$|bin\/(esbuild|acpx-wrapper)$/.test(file) && !file.includes(".bin");
      if (isNative) writeFileSync(join(project.installed, file), "another platform's code");
    }

    assert.equal(await assertCommandsWork(project), "acpx-wrapper.cjs");
    const findings = await findingsOf(project);
    assert.match(
      findings,
      /runs on this Node, because the package carries no binary for this platform/,
    );
    assert.match(findings, /back end\.$/m, "the native calls still load");

    rmSync(join(project.cwd, "node_modules", "koffi"), { recursive: true });
    rmSync(join(project.cwd, "state"), { recursive: true });
    assert.equal(await assertCommandsWork(project), "acpx-wrapper.cjs");
  });
});
