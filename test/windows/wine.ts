import { existsSync } from "node:fs";
import { cp, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { unpackLocked } from "../../build/locked-package.ts";
import { installMissing } from "../build/install.ts";

/** Node 24 crashes on Wine 8, which is the one in Debian 12. */
const NODE_VERSION = "22.22.2";
const CACHE = resolve(".cache/windows");
const ADDON_PACKAGE = "@koromix/koffi-win32-x64";
const FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1";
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
  await installMissing({
    wine: "/usr/bin/wine",
    wine64: "/usr/lib/wine/wine64",
    libfaketime: FAKETIME,
  });
  const node = await installNode();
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

async function installNode() {
  const prefix = join(CACHE, `node-${NODE_VERSION}`);
  const node = join(prefix, "node.exe");
  if (existsSync(node)) return node;
  const from = ["--platform", "win-64", "--override-channels", "--channel", "conda-forge"];
  const into = ["--root-prefix", join(CACHE, "mamba"), "--prefix", prefix];
  await execa`micromamba create --yes --no-deps ${from} ${into} nodejs=${NODE_VERSION}`.catch(
    (cause) => {
      const remedy = "Check that micromamba is on the PATH and can reach conda-forge.";
      throw new Error(`Node ${NODE_VERSION} for Windows could not be installed. ${remedy}`, {
        cause,
      });
    },
  );
  return node;
}

/** A copy of the package as it would be on Windows. It finds its other dependencies further up. */
async function stagePackage(home) {
  const stage = join(home, "package");
  await symlink(resolve("node_modules"), join(home, "node_modules"));
  const parts = [
    "package.json",
    "build",
    "dist",
    "platform",
    "test/windows",
    "test/support/wait.ts",
    "node_modules/koffi",
  ];
  const options = { recursive: true, filter: (path) => path !== join("dist", "bin") };
  for (const part of parts) await cp(part, join(stage, part), options);
  await cp(await unpackLocked(ADDON_PACKAGE), join(stage, "node_modules", ADDON_PACKAGE), options);
  return stage;
}
