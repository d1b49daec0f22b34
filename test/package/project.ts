// A user's project that has installed the package, and what must work in it.
import assert from "node:assert/strict";
import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";
import { isRunning } from "../support/witness.ts";

/** Without the Node and the tools that npm put on the PATH for this script. */
export const MACHINE = {
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.endsWith(join("node_modules", ".bin")))
    .join(delimiter),
};
/** The machine's Node may be able to build the package, yet too old to run it. */
export const SUPPORTED_NODE = { PATH: dirname(process.execPath) + delimiter + MACHINE.PATH };

/** A new project, after `npm install` with these arguments. */
export async function install(t, args, env = MACHINE) {
  const cwd = realpathSync(mkdtempSync(join(tmpdir(), "a project ")));
  t.after(() => rmSync(cwd, { recursive: true, force: true }));
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  await execa("npm", ["install", "--no-audit", "--no-fund", ...args], { cwd, env });

  const options = { cwd, env: SUPPORTED_NODE, reject: false };
  const command = (name, ...args) => execa(join(cwd, "node_modules", ".bin", name), args, options);
  const lifecycle = (...args) =>
    command("acpx-lifecycle", ...args, "--state-dir", join(cwd, "state"));
  return { cwd, installed: join(cwd, "node_modules", "acpx-lifecycle"), command, lifecycle };
}

/** Returns the name of the wrapper that the session ran under. */
export async function assertCommandsWork({ cwd, command, lifecycle }) {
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

/** Returns the `wrapperBinaryPath` that it saw. */
export async function assertConsumerWorks({ cwd }) {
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
  return wrapperBinaryPath;
}

export async function findingsOf({ lifecycle }) {
  const { stdout, stderr } = await lifecycle("doctor", "--json");
  assert.ok(stdout, stderr);
  return JSON.parse(stdout)
    .checks.map(({ finding }) => finding)
    .join("\n");
}

/** Told to require its native helper, the fs-safe that ACPX loads refuses to write without it. */
export async function assertFileAccessIsNative({ cwd, installed }) {
  const fromAcpx = createRequire(
    createRequire(join(installed, "dist/index.js")).resolve("acpx/runtime"),
  );
  const script = `
    const { root } = await import(process.argv[1]);
    await (await root(".")).write("written.txt", "natively");`;
  const fsSafe = pathToFileURL(fromAcpx.resolve("@openclaw/fs-safe")).href;
  const env = { FS_SAFE_NATIVE_MODE: "require" };
  await execa(process.execPath, ["--input-type=module", "-e", script, fsSafe], { cwd, env });
  assert.equal(readFileSync(join(cwd, "written.txt"), "utf8"), "natively");
}
