/**
 * Where real programs run: in network, PID and mount namespaces of their own, as an ordinary user,
 * with a throwaway home and an otherwise empty environment. Nothing in it outlives the run.
 */
import {
  chmodSync,
  chownSync,
  mkdirSync,
  mkdtempSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { inPackage } from "./paths.ts";
import { AS_USER, IS_ROOT, NEW_PID_NAMESPACE, NOBODY, unshare } from "./systems.ts";

const TIME_LIMIT_MS = 30 * 60_000;

/**
 * The checkout and Node may be in a home that the user cannot enter, so they are mounted anew.
 * ssh and others take the home and the shell from /etc/passwd, whatever the environment says.
 * This machine's cgroups are hidden, since a real program may be given an environment of its own.
 */
const ENTER = `
  mount --rbind "$1" "$3/checkout" && mount --rbind "$2" "$3/node" &&
  mount -t tmpfs -o ro none /sys/fs/cgroup &&
  mount --bind "$3/passwd" /etc/passwd && cd "$3/checkout" && shift 3 && exec "$@"`;

/** Runs Node on paths that are relative to the checkout. True on success. */
export async function runInSandbox(nodeArguments, { asRoot = false, env = {} } = {}) {
  const top = mkdtempSync(join(tmpdir(), "sandbox-"));
  const [checkout, node, home, tmp] = ["checkout", "node", "home", "tmp"].map((name) =>
    join(top, name),
  );
  const user = asRoot ? { uid: 0, gid: 0, become: [] } : ordinaryUser();
  chmodSync(top, 0o755);
  for (const folder of [checkout, node, home, tmp]) mkdirSync(folder);
  if (IS_ROOT) for (const folder of [home, tmp]) chownSync(folder, user.uid, user.gid);
  writeFileSync(join(top, "passwd"), `tester:x:${user.uid}:${user.gid}::${home}:/bin/sh\n`);

  const [program, ...flags] = unshare("-n", ...NEW_PID_NAMESPACE);
  const init = ["perl", inPackage("test/support/init.pl")];
  const enter = ["sh", "-c", ENTER, "sh", inPackage(""), dirname(process.execPath), top];
  const command = [...init, ...enter, ...user.become, "node", ...nodeArguments];
  const PATH = `${node}:/usr/local/bin:/usr/bin:/bin`;
  const { failed } = await execa(program, [...flags, ...command], {
    env: { PATH, HOME: home, TMPDIR: tmp, LANG: "C.UTF-8", ...env },
    extendEnv: false,
    stdio: ["ignore", "inherit", "inherit"],
    reject: false,
    timeout: TIME_LIMIT_MS,
    killSignal: "SIGKILL",
  });
  // Not recursive, so that nothing could ever be removed through a mount.
  for (const mount of [checkout, node]) rmdirSync(mount);
  rmSync(top, { recursive: true, force: true, maxRetries: 10 });
  return !failed;
}

/** Runs test files there, and sets this process's exit code. Its own arguments pick other files. */
export async function testInSandbox(files, { concurrency = 1, ...options } = {}) {
  if (process.platform !== "linux") throw new Error("This suite needs Linux, for its namespaces.");
  const given = process.argv.slice(2);
  const passed = await runInSandbox(
    [
      ...["--import=./test/support/compile-cache.mjs", "--test", "--test-reporter=spec"],
      ...[`--test-concurrency=${concurrency}`, ...given],
      ...(given.some((word) => word.endsWith(".ts")) ? [] : files),
    ],
    options,
  );
  if (!passed) process.exitCode = 1;
}

/** Anyone but root is root in the namespaces, and needs one more to be themselves again. */
function ordinaryUser() {
  if (IS_ROOT) return { uid: NOBODY, gid: NOBODY, become: AS_USER };
  const [uid, gid] = [process.getuid(), process.getgid()];
  return { uid, gid, become: ["unshare", `--map-user=${uid}`, `--map-group=${gid}`] };
}
