// Installs and builds whatever is missing. This is JavaScript because it runs first, on whichever
// Node the machine has; the install brings the Node that runs everything else.
// Scripts call it as `npm run ready`: a shell that had run `node` itself would remember the old one.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

if (!isInstalled()) {
  run("npm ci --ignore-scripts --include=dev --include=optional --loglevel=error");
  run("node build/file-helper.ts");
}
// A pack that was interrupted has left the binary stowed.
if (existsSync("dist/bin/node_modules")) run("node build/stow.mjs out");
run(`node build/build.ts ${process.argv.includes("--force") ? "" : "--if-stale"}`);

/** @returns {boolean} */
function isInstalled() {
  if (!existsSync("node_modules/.package-lock.json")) return false;
  const installed = readPackages("node_modules/.package-lock.json");
  return Object.entries(readPackages("package-lock.json")).every(
    ([path, { version, optional }]) => !path || optional || installed[path]?.version === version,
  );
}

/**
 * @param {string} lockfile
 * @returns {Record<string, { version?: string, optional?: boolean }>}
 */
function readPackages(lockfile) {
  return JSON.parse(readFileSync(lockfile, "utf8")).packages;
}

/**
 * The shell finds `node` afresh, on the PATH that npm gives its scripts.
 * @param {string} command
 * @returns {void}
 */
function run(command) {
  const { status } = spawnSync(command, { shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}
