import { cp, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { unpackLocked } from "../../build/locked-package.ts";
import { installFromConda } from "../programs/conda.ts";
import { FAKETIME, installFromDebian } from "../programs/debian.ts";

const ADDON_PACKAGE = "@koromix/koffi-win32-x64";
const TIME_LIMIT_MS = 45 * 60_000;

/**
 * Node under Wine cannot write to a Unix pipe, so its output goes through a file. The null driver
 * lets windows be created without a display. Wine's server dates each process, and runs on a clock
 * that a test can set through a file. When this script ends, so does its PID namespace.
 */
const SCRIPT = `
  node=$1 log=$HOME/log
  shift
  : > "$log"
  (
    exec < /dev/null >> "$log" 2>&1
    wine wineboot --init &&
    wine winecfg -v win10 &&
    wine reg add 'HKCU\\Software\\Wine\\Drivers' /v Graphics /d null /f > /dev/null &&
    wineserver --kill && wineserver --wait &&
    echo +0 > "$FAKETIME_TIMESTAMP_FILE" &&
    LD_PRELOAD=${FAKETIME} wineserver --persistent &&
    wine "$node" test/windows/build.ts &&
    wine "$node" "$@"
  ) &
  suites=$!
  tail -n +1 -f --pid=$suites "$log" &
  wait $suites
  status=$?
  wait
  exit $status`;

/** Builds the `.exe` with a Windows Node, and runs that Node with these arguments. True on success. */
export async function runUnderWine(nodeArguments) {
  await installFromDebian("windows");
  const node = await installFromConda("windows-node");
  const home = await mkdtemp(join(tmpdir(), "acpx-wine-"));
  const env = {
    PATH: "/usr/bin:/bin",
    LANG: "C.UTF-8",
    HOME: home,
    TMPDIR: home,
    WINEPREFIX: join(home, "prefix"),
    WINEDEBUG: "-all",
    WINEDLLOVERRIDES: "mscoree,mshtml=",
    FAKETIME_TIMESTAMP_FILE: join(home, "clock"),
    FAKETIME_CACHE_DURATION: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
  };
  const asRoot = process.getuid() === 0 ? [] : ["--user", "--map-root-user"];
  const namespaces = [...asRoot, "--net", "--pid", "--mount-proc", "--fork", "--kill-child"];
  try {
    const { failed } = await execa(
      "unshare",
      [...namespaces, "sh", "-c", SCRIPT, "sh", node, ...nodeArguments],
      {
        cwd: await stagePackage(home),
        env,
        extendEnv: false,
        stdio: "inherit",
        reject: false,
        timeout: TIME_LIMIT_MS,
        killSignal: "SIGKILL",
      },
    );
    return !failed;
  } finally {
    await rm(home, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** A copy of the package as it would be on Windows. It finds its other dependencies further up. */
async function stagePackage(home) {
  const stage = join(home, "package");
  await symlink(resolve("node_modules"), join(home, "node_modules"));
  const parts = [
    "package.json",
    "build",
    "dist",
    ..."acpx controller conversations leases owners platform plugin sessions visibility wrapper".split(
      " ",
    ),
    "test/windows",
    "test/support/cost.ts",
    "test/support/wait.ts",
    "node_modules/koffi",
  ];
  const forLinux = [join("dist", "bin"), join("dist", "node_modules")];
  const options = { recursive: true, filter: (path) => !forLinux.includes(path) };
  for (const part of parts) await cp(part, join(stage, part), options);
  await cp(await unpackLocked(ADDON_PACKAGE), join(stage, "node_modules", ADDON_PACKAGE), options);
  return stage;
}
