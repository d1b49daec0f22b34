// Makes the bundled dependencies fit to travel: bundled.mjs unlink | hide | restore
// This is JavaScript because `npm pack` in a fresh clone starts it on the machine's own Node.
import {
  copyFileSync,
  existsSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";

/**
 * OpenClaw runs `npm install` in the unpacked tarball, and npm downloads again any package whose
 * `bin` has no link, which fails offline. `scripts` would run esbuild's binary on other platforms.
 * We use no command of these packages.
 */
const FIELDS = ["bin", "scripts"];
const HIDDEN = "unbundled:";

/** @type {Record<string, { inBundle?: boolean, bin?: Record<string, string>, hasInstallScript?: boolean }>} */
const packages = JSON.parse(readFileSync("package-lock.json", "utf8")).packages;
const step = process.argv[2];

for (const [folder, { inBundle, bin, hasInstallScript }] of Object.entries(packages)) {
  if (!inBundle || !(bin || hasInstallScript) || !existsSync(folder)) continue;
  if (step === "unlink") for (const file of Object.values(bin ?? {})) unlink(join(folder, file));
  else if (step === "hide") renameFields(folder, "", HIDDEN);
  else if (step === "restore") renameFields(folder, HIDDEN, "");
  else throw new Error(`Expected "unlink", "hide" or "restore", but got "${step}".`);
}

/**
 * esbuild's install script makes a hard link, which npm drops from a tarball and OpenClaw refuses.
 * @param {string} file
 * @returns {void}
 */
function unlink(file) {
  if (statSync(file).nlink === 1) return;
  copyFileSync(file, `${file}.copy`);
  renameSync(`${file}.copy`, file);
}

/**
 * @param {string} folder
 * @param {string} from the prefix that the fields have now
 * @param {string} to the prefix that they get
 * @returns {void}
 */
function renameFields(folder, from, to) {
  const path = join(folder, "package.json");
  const entries = Object.entries(JSON.parse(readFileSync(path, "utf8"))).map(([key, value]) => {
    const field = FIELDS.find((field) => from + field === key);
    return [field ? to + field : key, value];
  });
  // Replaced in one step, since a test may be loading the package.
  writeFileSync(`${path}.new`, `${JSON.stringify(Object.fromEntries(entries), null, 2)}\n`);
  renameSync(`${path}.new`, path);
}
