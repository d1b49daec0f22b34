/** Removes each check from a scratch copy, one at a time, and requires a test to notice. */
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";
import { MUTATIONS } from "./mutations.ts";

const COPIED = ["package.json", "leases", "platform", "wrapper", "test/simulator"];
const SUITES = { platform: "signal", "leases/cleanup": "stop" };

const scratch = mkdtempSync(join(tmpdir(), "acpx-mutation-"));
try {
  for (const path of COPIED) cpSync(inPackage(path), join(scratch, path), { recursive: true });
  symlinkSync(inPackage("node_modules"), join(scratch, "node_modules"), "junction");

  const results: boolean[] = [];
  for (const [file, mutations] of Object.entries(MUTATIONS)) {
    const suite = `test/simulator/${SUITES[dirname(file)] ?? "reap"}.test.ts`;
    if (await firstFailure(suite)) throw new Error(`${suite} fails with no mutation`);
    console.log(file);
    for (const [check, without] of mutations) {
      results.push(await tryWithout(join(scratch, file), check, without, suite));
    }
  }
  console.log(`${results.filter(Boolean).length} of ${results.length} mutations were caught`);
  process.exitCode = results.every(Boolean) ? 0 : 1;
} finally {
  rmSync(scratch, { recursive: true, force: true, maxRetries: 10 });
}

async function tryWithout(path: string, check: string, without: string, suite: string) {
  const original = readFileSync(path, "utf8");
  const pieces = original.split(check);
  if (pieces.length !== 2) {
    console.log(`  STALE     ${check}: found ${pieces.length - 1} times, not once`);
    return false;
  }
  writeFileSync(path, pieces.join(without));
  const failure = await firstFailure(suite);
  writeFileSync(path, original);
  console.log(failure ? `  caught    ${check}: ${failure}` : `  SURVIVED  ${check} -> ${without}`);
  return failure !== undefined;
}

/** The name of the first test to fail. A mutant that does not even load proves nothing, and throws. */
async function firstFailure(suite: string) {
  const run = execa(process.execPath, ["--test-reporter=tap", suite], {
    cwd: scratch,
    env: { TMPDIR: scratch, NODE_COMPILE_CACHE: join(scratch, "cache") },
    timeout: 120_000,
    reject: false,
  });
  for await (const line of run.iterable()) {
    const name = /^ *not ok \d+ - (.*)/.exec(line)?.[1];
    if (name === undefined) continue;
    run.kill("SIGKILL");
    return name;
  }
  const { failed, message } = await run;
  if (failed) throw new Error(message);
}
