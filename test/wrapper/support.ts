import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fixture, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { IS_ROOT } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { processesNaming } from "../support/witness.ts";

/** So long that a test can pass only if the wrapper does not wait for it. */
export const FOREVER = ["--grace-ms", "600000"];

let files;

/** The wrapper and `member.pl`, where a user without root can read them. */
function readableFiles() {
  if (!IS_ROOT) return { wrapper: WRAPPER, member: fixture("member.pl") };
  const folder = mkdtempSync(join(tmpdir(), "lifecycle-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  chmodSync(folder, 0o755);
  cpSync(dirname(WRAPPER), folder, { recursive: true });
  cpSync(fixture("member.pl"), join(folder, "member.pl"));
  return { wrapper: join(folder, "acpx-wrapper"), member: join(folder, "member.pl") };
}

/** A scene that any user may write in. In its shell scripts, `$MEMBER NAME TRAIT...` starts a member. */
export function createOpenScene(t) {
  const scene = createScene(t);
  const { wrapper, member } = (files ??= readableFiles());
  chmodSync(dirname(scene.folder), 0o755);
  chmodSync(scene.treeFolder, 0o777);
  const log = (name) => join(scene.treeFolder, `${name}.log`);
  return {
    ...scene,
    wrapper,
    env: { TREE: scene.treeFolder, MEMBER: `perl ${member} ${scene.treeFolder}` },
    ready: (...names) => until("all are ready", () => names.map(log).every(existsSync)),
    signalsOf: (name) => readFileSync(log(name), "utf8").trim(),
    /** The pid of the member with this name, or of what was given this file in the tree's folder. */
    async pidOf(name) {
      const named = await processesNaming(scene.treeFolder);
      return named.find(({ cmd }) => cmd.split(/[ /]/).includes(name))?.pid;
    },
  };
}

/** Runs a command line that has a wrapper in it, and listens on that wrapper's channel. */
export function openChannel(t, [command, ...args], { env = {}, request = {} } = {}) {
  const variable = JSON.stringify({ hostPid: process.pid, ...request });
  const child = spawn(command, args, {
    stdio: ["pipe", "pipe", "pipe", "pipe"],
    env: { ...process.env, ...env, ACPX_WRAPPER_CHANNEL: variable },
  });
  t.after(() => child.kill());
  const reports = [];
  createInterface(child.stdio[3]).on("line", (line) => {
    // Only some back ends can say this one.
    if (!line.includes('"empty"')) reports.push(JSON.parse(line));
  });
  return {
    child,
    reports,
    types: () => reports.map(({ type }) => type).join(" "),
    reported: (type) => until(`"${type}" is reported`, () => reports.find((r) => r.type === type)),
    exited: once(child, "exit"),
  };
}
