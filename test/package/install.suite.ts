// Installs the package as its users do, outside the checkout. Needs git, tar and the npm registry.
import assert from "node:assert/strict";
import {
  appendFileSync,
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
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";
import { UNIX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";
import { checkManual } from "./manual.ts";
import { pack } from "./pack.ts";
import {
  assertCommandsWork,
  assertConsumerWorks,
  assertFileAccessIsNative,
  findingsOf,
  install,
  MACHINE,
  SUPPORTED_NODE,
} from "./project.ts";

const top = realpathSync(mkdtempSync(join(tmpdir(), "package-")));
const repository = join(top, "repository");
const clone = join(top, "clone");
let firstStart, tarball;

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
  // The clone builds once. Each first command in it still finds nothing installed.
  before(async () => {
    await snapshot();
    await execa("git", ["clone", repository, clone]);
    const env = { ...MACHINE, OPENCLAW_STATE_DIR: join(top, "first-state") };
    firstStart = await execa("npm", ["start"], { cwd: clone, env });
    rmSync(join(clone, "node_modules"), { recursive: true });
    tarball = await pack(clone, top, { env: MACHINE });
  });
  after(() => rmSync(top, { recursive: true, force: true }));

  test("the very first npm start in a clone runs a turn, whichever Node the machine has", async () => {
    const { stdout } = firstStart;
    assert.match(stdout, /lease \w+ is closed/);
    assert.equal(await isRunning(stdout.match(/pid (\d+)/)[1]), false);
  });

  test("packs from a fresh clone, to plain files that publint accepts", async () => {
    await assertUnpacksAnywhere(tarball);
    const { stdout } = await execa(inPackage("node_modules/.bin/publint"), ["--strict", tarball]);
    assert.match(stdout, /All good/);
  });

  test("packs to plain files after npm ci has run the install scripts too", async () => {
    const destination = join(top, "second-pack");
    await execa("npm", ["ci", "--no-audit", "--no-fund"], { cwd: clone, env: MACHINE });
    // Compressing the binary again would take most of the time, and no install script touches it.
    rmSync(join(clone, "dist/bin/acpx-wrapper"));
    mkdirSync(destination);
    await assertUnpacksAnywhere(await pack(clone, destination, { env: MACHINE }));
  });

  test("a change to the library alone keeps the binary, and one to the wrapper does not", async () => {
    const ready = () => execa("npm", ["run", "ready"], { cwd: clone, env: MACHINE });
    const binary = join(clone, "dist/bin/acpx-wrapper");
    writeFileSync(binary, "the earlier build");
    appendFileSync(join(clone, "visibility/index.ts"), "export const added = 1;");
    await ready();
    assert.match(readFileSync(join(clone, "dist/visibility/index.js"), "utf8"), /added/);
    assert.equal(readFileSync(binary, "utf8"), "the earlier build");

    appendFileSync(join(clone, "wrapper/main.ts"), 'process.title = "a later build";');
    await ready();
    assert.ok(readFileSync(binary).includes("a later build"));
  });

  const SOURCES = [
    { name: "the tarball", args: () => [tarball] },
    { name: "the tarball, with --ignore-scripts", args: () => [tarball, "--ignore-scripts"] },
    { name: "a git URL", args: () => [`git+${pathToFileURL(repository)}`] },
  ];
  for (const { name, args } of SOURCES) {
    test(`from ${name}, both commands work and a strict consumer compiles`, async (t) => {
      const project = await install(t, args());
      assert.equal(await assertCommandsWork(project), "acpx-wrapper");
      await assertConsumerWorks(project);
      await assertFileAccessIsNative(project);
      assert.equal(existsSync(join(project.cwd, "node_modules", "openclaw")), false);

      // Editors have this path in their settings. With no install script, a script stands in there.
      const documented = join(project.installed, "dist/bin/acpx-wrapper");
      const { stdout: binary } = await execa(documented, ["--print-path"], {
        env: {},
        extendEnv: false,
      });
      assert.equal(binary, (await project.command("acpx-wrapper", "--print-path")).stdout);
      assert.equal(binary === documented, !args().includes("--ignore-scripts"));
    });
  }

  describe("the manual's examples", () => checkManual(() => tarball));

  test("offline, with an empty cache, it loses nothing on the platform that built it", async (t) => {
    const project = await install(t, [tarball, "--offline", "--cache", join(top, "empty-cache")]);
    assert.equal(existsSync(join(project.cwd, "node_modules", "koffi")), false);
    assert.equal(await assertCommandsWork(project), "acpx-wrapper");
    assert.doesNotMatch(await findingsOf(project), /(back end|Node), because/);
    await assertFileAccessIsNative(project);
  });

  test("another platform gets its own koffi addon from the registry", async (t) => {
    const cpu = process.arch === "x64" ? "arm64" : "x64";
    const { cwd } = await install(t, [tarball, "--ignore-scripts", "--os=linux", `--cpu=${cpu}`]);
    assert.deepEqual(readdirSync(join(cwd, "node_modules", "@koromix")), [`koffi-linux-${cpu}`]);
  });

  test("another platform gets its own fs-safe helper from the registry", async (t) => {
    const platform = ["--ignore-scripts", "--os=linux", "--cpu=x64", "--libc=musl"];
    const { installed } = await install(t, [tarball, ...platform], SUPPORTED_NODE);
    const fromFsSafe = createRequire(
      join(installed, "dist/node_modules/@openclaw/fs-safe/package.json"),
    );
    assert.match(fromFsSafe.resolve("@openclaw/fs-safe-linux-x64-musl"), /\.node$/);
  });

  test("unpacked and installed in place offline, as OpenClaw does, it keeps fs-safe's helper", async () => {
    const installed = join(top, "package");
    await execa("tar", ["-xzf", tarball], { cwd: top });
    await execa("npm", ["pkg", "delete", "devDependencies"], { cwd: installed });
    const flags = ["--ignore-scripts", "--offline", "--cache", join(top, "empty-cache")];
    await execa("npm", ["install", ...flags], { cwd: installed, env: SUPPORTED_NODE });
    await assertFileAccessIsNative({ cwd: installed, installed });
  });

  test("built for another platform, it runs the wrapper on the host's Node, and doctor says so", async (t) => {
    const project = await install(t, [tarball, "--ignore-scripts"]);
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
