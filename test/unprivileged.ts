/** Runs the tree suites without root, which hides faults. Arguments pick other files. */
import { mkdtempSync, rmdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { execa } from "execa";
import { inPackage } from "./support/paths.ts";
import { AS_USER, IS_ROOT, NEW_PID_NAMESPACE } from "./support/systems.ts";

const SUITES = [
  "test/wrapper/{trees,endings}.test.ts",
  "test/leases/*.test.ts",
  "test/controller/{trees,terminals,limits,overkill,hardship,endings}.test.ts",
];
/** The checkout may be in root's home, so it is also mounted where anyone can reach it. */
const ENTER = 'mount --rbind "$1" "$2" && cd "$2" && shift 2 && "$@"; exit';

const picked = process.argv.slice(2);
const args = [
  "--import=tsx",
  "--test",
  "--test-concurrency=2",
  ...(picked.length > 0 ? picked : SUITES),
];
const options = { stdio: "inherit", reject: false };

async function asNobody() {
  const mount = mkdtempSync(join(tmpdir(), "checkout-"));
  const node = join(mount, relative(inPackage(""), process.execPath));
  const command = [...NEW_PID_NAMESPACE, "sh", "-c", ENTER, "sh", inPackage(""), mount];
  const env = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: "/nonexistent", SHELL: "/bin/sh" };
  env.PATH = `${join(mount, "node_modules/.bin")}:${env.PATH}`;
  const result = await execa("unshare", [...command, ...AS_USER, node, ...args], {
    ...options,
    env,
  });
  rmdirSync(mount);
  return result;
}

const { failed } = await (IS_ROOT ? asNobody() : execa(process.execPath, args, options));
process.exitCode = failed ? 1 : 0;
