// Installs and builds whatever is missing. This is JavaScript because it runs first, on whichever
// Node the machine has; the install brings the Node that runs everything else.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const STAMP = "node_modules/.installed-from";

const lockHash = createHash("sha256").update(readFileSync("package-lock.json")).digest("hex");
if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== lockHash) {
  run("npm ci --ignore-scripts --include=dev --include=optional --loglevel=error");
  writeFileSync(STAMP, lockHash);
}
run(`node build/build.ts ${process.argv.includes("--force") ? "" : "--if-stale"}`);

/**
 * The shell finds `node` afresh, on the PATH that npm gives its scripts.
 * @param {string} command
 * @returns {void}
 */
function run(command) {
  const { status } = spawnSync(command, { shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}
