// Run by run.ts, in the sandbox: the real Claude under a cap, under `exec`, and under its own SDK.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { modulesOf } from "../programs/npm.ts";
import { CLI, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { devServer } from "../support/server.ts";
import { until } from "../support/wait.ts";
import { typeInShell } from "../workloads/terminal.ts";
import { openAgent, SLOW_MS } from "./agent.ts";
import { assertToldOfHog, hogTurn } from "./hog.ts";
import { createLeaks } from "./leaks.ts";
import { startModel } from "./model.ts";
import { CLAUDE, settle } from "./vendors.ts";

const [ALIAS] = /^alias claude=.*/m.exec(readFileSync(inPackage("README.md"), "utf8"));

async function prepare(t) {
  const scene = createScene(t);
  const model = await startModel(CLAUDE);
  scene.defer(model.close);
  const env = { ...process.env, ...settle(CLAUDE, join(scene.folder, "home"), model.url) };
  const leaks = createLeaks(scene);
  model.willAnswer({ shell: leaks.command }, { text: "Finished." });
  return { scene, model, env, leaks };
}

describe("the real Claude", () => {
  test("runs a command that passes a sampled cap, and finishes the turn with its dev server alive", async (t) => {
    const { scene, model, say, lease } = await openAgent(t, CLAUDE, {
      maxMemoryBytes: 800 * 2 ** 20,
    });
    const server = devServer(scene);
    const { leaseId } = await lease();
    const reply = await say("Test it.", ...hogTurn(server.command, join(scene.treeFolder, "port")));
    await say("What happened?", { text: "The cap." });
    assertToldOfHog(reply, model.lastConversation());
    await server.assertUntouched();
    assert.deepEqual([(await lease()).leaseId, (await lease()).state], [leaseId, "open"]);
  });

  test("is used on a pty through the README's alias, and leaves nothing", async (t) => {
    const { scene, env } = await prepare(t);
    const [bin, cwd] = ["bin", "project"].map((name) => join(scene.folder, name));
    for (const folder of [bin, cwd]) mkdirSync(folder);
    symlinkSync(CLAUDE.engine, join(bin, "claude"));
    symlinkSync(CLI, join(bin, "acpx-lifecycle"));
    const answered = {
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [env.ANTHROPIC_API_KEY], rejected: [] },
      projects: { [cwd]: { hasTrustDialogAccepted: true } },
    };
    writeFileSync(join(env.HOME, ".claude.json"), JSON.stringify(answered));
    const options = { cwd, env: { ...env, PATH: `${bin}:${env.PATH}`, XDG_STATE_HOME: "" } };
    const terminal = await typeInShell({ front: [], options, scene }, [], () => ALIAS);
    await terminal.leave("");

    await terminal.type("claude --allowedTools=Bash 'Start the server.'\n", "Finished.", SLOW_MS);
    assert.match(await terminal.leave("\x1a"), /Stopped/);
    await terminal.type("fg\n", "Finished.", SLOW_MS);
    assert.equal((await scene.survivors()).length > 0, true);
    await terminal.type("/exit", "exit", SLOW_MS);
    const { screen, status } = await terminal.finish("\r");
    assert.match(screen, /^acpx-lifecycle: claude-\d+: stopped .*perl \(\d+\)/m);
    assert.deepEqual([status, await scene.survivors()], [0, []]);
  });

  test("is started by its SDK through spawnChild, and leaves nothing", async (t) => {
    const { scene, env, model, leaks } = await prepare(t);
    const supervisor = await scene.supervisor();
    const { query } = await import(
      join(modulesOf("agents"), "@anthropic-ai/claude-agent-sdk/sdk.mjs")
    );
    const options = {
      ...{ env, cwd: scene.folder, allowedTools: ["Bash"] },
      spawnClaudeCodeProcess: ({ command, args, ...more }) =>
        supervisor.spawnChild(command, args, more),
    };
    const messages = await Array.fromAsync(query({ prompt: "Start the server.", options }));
    assert.equal(messages.at(-1).result, "Finished.");
    assert.match(model.lastConversation(), leaks.output);
    await until("its lease is finished", async () => (await supervisor.listLeases())[0].ending);
    assert.deepEqual(
      [await scene.survivors(), scene.events.filter(({ type }) => type === "problem")],
      [[], []],
    );
  });
});
