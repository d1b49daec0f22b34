import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fixture } from "../support/paths.ts";
import { shellLine } from "../support/shell.ts";
import { isRunning, treeOf } from "../support/witness.ts";

/**
 * What an agent's tool leaves behind: a dev server in the background, and a stubborn daemon.
 * Both leave the tool's session, which Codex and Gemini end themselves.
 */
export function createLeaks({ treeFolder }) {
  const path = (name) => join(treeFolder, name);
  const read = (name) => readFileSync(path(name), "utf8");
  const server = shellLine([process.execPath, fixture("web-server.mjs"), treeFolder]);
  const daemon = shellLine(["perl", fixture("member.pl"), treeFolder, "daemon"]);
  const isReady = (name) => shellLine(["test", "-e", path(name)]);

  return {
    command:
      `setsid ${server} >/dev/null 2>&1 & ${daemon} orphan session orphan >/dev/null 2>&1; ` +
      `until ${isReady("port")} && ${isReady("daemon.log")}; do sleep 0.1; done; echo both "are up"`,
    /** What the tool printed, in words that its command does not have. */
    output: /both are up/,

    async assertUntouchedIn({ rootPid }) {
      assert.equal(await (await fetch(`http://127.0.0.1:${read("port")}`)).text(), "alive");
      const commands = (await treeOf(rootPid)).map(({ cmd }) => cmd).join("\n");
      assert.match(commands, /member\.pl/);
      assert.deepEqual([read("server.log"), read("daemon.log")], ["", ""]);
    },
  };
}

/** Those of these processes that are still there. */
export async function stillRunning(processes) {
  const running = await Promise.all(processes.map(({ pid }) => isRunning(pid)));
  return processes.filter((_, index) => running[index]).map(({ cmd }) => cmd);
}
