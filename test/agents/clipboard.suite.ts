/** The real Claude Code, typed at a prompt behind the wrapper. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { execa } from "execa";
import { WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { shellLine } from "../support/shell.ts";
import { until } from "../support/wait.ts";
import { openDisplay } from "../workloads/leftovers.ts";
import { SLOW_MS } from "./agent.ts";
import { startModel } from "./model.ts";
import { CLAUDE, settle } from "./vendors.ts";

test("what Claude's /copy has copied outlives its /exit", async (t) => {
  const scene = createScene(t);
  const model = await startModel(CLAUDE);
  scene.defer(model.close);
  model.willAnswer({ text: "Worthkeeping" });
  const env = {
    ...process.env,
    ...settle(CLAUDE, join(scene.folder, "home"), model.url),
    TERM: "xterm",
  };
  await openDisplay({ scene, options: { env } });
  const answers = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [env.ANTHROPIC_API_KEY] },
    projects: { [scene.folder]: { hasTrustDialogAccepted: true } },
  };
  writeFileSync(join(env.HOME, ".claude.json"), JSON.stringify(answers));

  const line = `stty cols 120 rows 40; ${shellLine([WRAPPER, "--", CLAUDE.engine, "Say something"])}; echo finished; read line`;
  const pty = spawn("script", ["--quiet", "--command", line, "/dev/null"], {
    cwd: scene.folder,
    env,
  });
  const exited = once(pty, "exit");
  scene.defer(() => (pty.kill("SIGKILL"), exited));
  let screen = "";
  pty.stdout.on("data", (text) => (screen += stripVTControlCharacters(String(text))));
  const shows = (text) =>
    until(`the screen shows ${text}`, () => screen.includes(text), SLOW_MS).catch(() => {
      throw new Error(`The screen never showed ${text}:\n${screen}`);
    });
  async function enter(command) {
    screen = "";
    pty.stdin.write(command);
    await shows(command);
    pty.stdin.write("\r");
  }
  const paste = async () =>
    (await execa("xsel", ["--output", "--clipboard"], { env, reject: false })).stdout;

  await shows("Worthkeeping");
  await enter("/copy");
  await until("it is copied", async () => (await paste()) === "Worthkeeping", SLOW_MS);
  await enter("/exit");
  await shows("finished");
  assert.equal(await paste(), "Worthkeeping");
});
