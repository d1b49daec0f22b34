// Publishes `release/` to a registry of its own, and installs from there. Needs the npm registry.
import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { execa } from "execa";
import {
  assertCommandsWork,
  assertConsumerWorks,
  assertFileAccessIsNative,
  findingsOf,
  install,
  SUPPORTED_NODE,
} from "../package/project.ts";
import { inPackage } from "../support/paths.ts";
import { UNIX } from "../support/systems.ts";
import { startRegistry } from "./registry.ts";

const NAME = "acpx-lifecycle";
const THIS_MACHINE = `${process.platform}-${process.arch}`;
const binariesIn = ({ cwd }) => {
  const scope = join(cwd, "node_modules", `@${NAME}`);
  return existsSync(scope) ? readdirSync(scope) : [];
};

/** The cross suite may just have built it from these very sources. */
async function buildRelease() {
  const [built, current] = ["release/main/dist/.built-from", "dist/.built-from"].map(inPackage);
  if (existsSync(built) && readFileSync(built).equals(readFileSync(current))) return;
  await execa(process.execPath, ["build/all.ts"], { cwd: inPackage("") });
}

describe("the release packages", UNIX, () => {
  let cache, registry, flags;
  const installMain = (t, ...args) => install(t, [NAME, ...flags, ...args], SUPPORTED_NODE);

  before(async () => {
    await buildRelease();
    cache = mkdtempSync(join(tmpdir(), "release-"));
    const { stdout: upstream } = await execa`npm config get registry`;
    registry = await startRegistry(new RegExp(`^@?${NAME}(/|$)`), upstream);
    const { url } = registry;
    flags = [`--registry=${url}`, `--@${NAME}:registry=${url}`, `--cache=${cache}`];
    const env = { [`npm_config_${url.replace("http:", "")}:_authToken`]: "anything" };
    await Promise.all(
      readdirSync(inPackage("release")).map((folder) =>
        execa("npm", ["publish", ...flags], { cwd: inPackage(`release/${folder}`), env }),
      ),
    );
  });
  after(() => {
    registry?.close();
    if (cache) rmSync(cache, { recursive: true, force: true });
  });

  test("the main one is under 2 MB even unpacked, and publint accepts it", async () => {
    const tarball = join(cache, "main.tgz");
    writeFileSync(tarball, registry.tarballOf(NAME));
    const { stdout: unpacked } = await execa("tar", ["-xzOf", tarball], { encoding: "buffer" });
    assert.ok(unpacked.length < 2_000_000, `${unpacked.length} bytes`);
    const { stdout } = await execa(inPackage("node_modules/.bin/publint"), ["--strict", tarball]);
    assert.match(stdout, /All good/);
  });

  test("an install gets this machine's binary alone, and runs a session on it", async (t) => {
    const project = await installMain(t, "--ignore-scripts");
    assert.deepEqual(binariesIn(project), [THIS_MACHINE]);
    assert.equal(await assertCommandsWork(project), "acpx-wrapper");
    assert.doesNotMatch(await findingsOf(project), /(back end|Node), because/);
    const folder = join(project.cwd, "node_modules", `@${NAME}`, THIS_MACHINE);
    assert.equal(await assertConsumerWorks(project), join(folder, "acpx-wrapper"));
    await assertFileAccessIsNative(project);
    // Each part of the plugin finds the library, and the dependencies that are declared.
    const plugin = join(project.installed, "dist/plugin");
    const parts = await Promise.all(readdirSync(plugin).map((file) => import(join(plugin, file))));
    assert.ok(
      parts.some(({ register }) => register) && parts.some(({ startRunning }) => startRunning),
    );

    await t.test("but not on the binary of another version", async () => {
      await execa("npm", ["pkg", "set", "version=0.0.1"], { cwd: folder });
      rmSync(join(project.cwd, "state"), { recursive: true });
      assert.equal(await assertCommandsWork(project), "acpx-wrapper.cjs");
    });
  });

  test("with optional packages left out, it runs a session on the script", async (t) => {
    const project = await installMain(t, "--omit=optional");
    assert.deepEqual(binariesIn(project), []);
    assert.equal(await assertCommandsWork(project), "acpx-wrapper.cjs");
    assert.match(await findingsOf(project), /no binary for this platform/);
  });

  for (const { os, cpu, libc, binaries } of [
    { os: "darwin", cpu: "arm64", binaries: ["darwin-arm64"] },
    { os: "darwin", cpu: "x64", binaries: ["darwin-x64"] },
    { os: "linux", cpu: "arm64", libc: "glibc", binaries: ["linux-arm64"] },
    { os: "win32", cpu: "x64", binaries: ["win32-x64"] },
    { os: "linux", cpu: "x64", libc: "musl", binaries: [] },
    { os: "freebsd", cpu: "x64", binaries: [] },
  ]) {
    const machine = [os, cpu, libc].filter(Boolean).join(" ");
    test(`npm gives ${machine} ${binaries.length ? "its own" : "no"} binary`, async (t) => {
      const platform = [`--os=${os}`, `--cpu=${cpu}`, ...(libc ? [`--libc=${libc}`] : [])];
      const project = await installMain(t, "--ignore-scripts", ...platform);
      assert.deepEqual(binariesIn(project), binaries);
    });
  }
});
