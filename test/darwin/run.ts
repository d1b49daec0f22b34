/** Runs the darwin back end: for real on a Mac, and on Linux in a simulation. Arguments pick files. */
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { enterPidNamespace, FULL_MATRIX } from "../support/systems.ts";
import { buildStandIn, installOwnPrograms } from "./stand-in.ts";

const OWN_SUITES = ["test/darwin/*.suite.ts"];
/** On a Mac, `npm test` runs these. Only their cases for this back end are picked. */
const SHARED_SUITES = FULL_MATRIX
  ? ["test/wrapper/*.test.ts", "test/controller/{trees,overkill}.test.ts"]
  : ["test/wrapper/{trees,endings}.test.ts", "test/controller/trees.test.ts"];

const isSimulated = process.platform === "linux";
if (isSimulated) enterPidNamespace({ keepsUser: true });

const folder = mkdtempSync(join(tmpdir(), "darwin-"));
try {
  chmodSync(folder, 0o755);
  const env = isSimulated
    ? { ...(await buildStandIn(folder)), ...installOwnPrograms(folder), TMPDIR: folder }
    : {};
  const picked = process.argv.slice(2);
  const files = picked.length > 0 ? picked : [...OWN_SUITES, ...(isSimulated ? SHARED_SUITES : [])];
  const flags = ["--test", "--test-concurrency=3", "--test-name-pattern=darwin back end"];
  const options = { env, stdio: "inherit", reject: false };
  const { failed } = await execa(
    process.execPath,
    ["--import=./test/support/compile-cache.mjs", ...flags, ...files],
    options,
  );
  process.exitCode = failed ? 1 : 0;
} finally {
  rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
}
