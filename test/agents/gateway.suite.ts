// Run by run.ts, in the sandbox.
import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { PATIENCE_MS } from "../plugin/client.ts";
import { CONFIG, createGateway } from "../plugin/gateway.ts";
import { createScene } from "../support/scene.ts";
import { statesOf } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { treeOf } from "../support/witness.ts";
import { createLeaks, stillRunning } from "./leaks.ts";
import { startModel } from "./model.ts";
import { CLAUDE, CODEX, settle } from "./vendors.ts";

const home = join(tmpdir(), "gateway");
const [model, codexModel] = [await startModel(CLAUDE), await startModel(CODEX)];
const settleBoth = () => ({
  ...settle(CLAUDE, home, model.url),
  ...settle(CODEX, home, codexModel.url),
});
const gateway = createGateway({
  home,
  port: 18801,
  agents: ["claude", "codex"],
  agentEnv: { ...settleBoth(), CLAUDE_CODE_EXECUTABLE: join(home, "engine") },
});

const stop = (key) => gateway.client.call("acpx-lifecycle.stop", { targets: [key] });
const entryOf = ({ name, command: [command, ...args] }) => [name, { command, args }];

/** Claude's engine exits at once. Its adapter then says that it has no such session. */
const ENGINE = join(home, "engine");
const ENGINE_SCRIPT = `#!/bin/sh\n[ -e "$0.broken" ] && exit 1\nexec "${CLAUDE.engine}" "$@"`;
const FAILURES = [
  {
    vendor: CLAUDE,
    model,
    transcripts: join(home, CLAUDE.transcripts),
    spoil: () => writeFileSync(`${ENGINE}.broken`, ""),
    mend: () => rmSync(`${ENGINE}.broken`),
  },
  {
    vendor: CODEX,
    model: codexModel,
    transcripts: join(gateway.stateDir, "acpx/codex-home/sessions"),
    spoil: () => writeFileSync(join(home, ".codex/config.toml"), 'model_provider = "misspelt"'),
    mend: settleBoth,
  },
];

describe("real agents on a real Gateway", () => {
  before(async () => {
    writeFileSync(ENGINE, ENGINE_SCRIPT, { mode: 0o755 });
    await gateway.install();
    const agents = Object.fromEntries([CLAUDE, CODEX].map(entryOf));
    gateway.set(CONFIG, { agents, permissionMode: "approve-all" });
    gateway.set("tools.sessions.visibility", "tree");
    await gateway.start();
  });
  after(() => Promise.all([gateway.stop("SIGKILL"), model.close(), codexModel.close()]));
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-4000)));

  test("a restart clears what Claude's tool left, and its conversation goes on", async (t) => {
    const [leaks, key] = [createLeaks(createScene(t)), await gateway.spawn()];
    model.willAnswer({ shell: leaks.command }, { text: "I have noted the preserve." });
    assert.match(await gateway.say(key, "The word is marmalade."), /noted the preserve/);
    assert.match(model.lastConversation(), leaks.output);
    const [lease] = await gateway.leasesOf(key);
    await leaks.assertUntouchedIn(lease);
    const tree = await treeOf(lease.rootPid);

    await gateway.stop("SIGTERM");
    await until("the tree is gone", async () => (await stillRunning(tree)).length === 0);
    await gateway.start();

    model.willAnswer({ text: "A jam." });
    assert.match(await gateway.say(key, "What was it?"), /A jam\.$/);
    assert.match(model.lastConversation(), /marmalade.*preserve.*What was it/);
    assert.deepEqual(statesOf(await gateway.leasesOf(key)), ["closed", "open"]);
  });

  test("/acp reset-options takes back Claude's mode and model, also if a restart came between", async (t) => {
    t.after(() => gateway.change(`${CONFIG}.permissionMode`, "approve-all"));
    await gateway.change(`${CONFIG}.permissionMode`, "deny-all");
    const file = join(gateway.workspace, "touched");
    async function tryCommand(key) {
      rmSync(file, { force: true });
      model.willAnswer({ shell: `touch ${file}` }, { text: "Tried." });
      await gateway.say(key, "Try it.");
      return { hasRun: existsSync(file), model: model.requests.at(-1).model };
    }
    const keys = [await gateway.spawn(), await gateway.spawn()];
    const usual = await tryCommand(keys[0]);
    assert.equal(usual.hasRun, false);
    for (const key of keys) {
      await gateway.command(`/acp model sonnet ${key}`);
      await gateway.command(`/acp set-mode bypassPermissions ${key}`);
      const chosen = await tryCommand(key);
      assert.ok(chosen.hasRun && chosen.model !== usual.model, chosen.model);
    }

    await gateway.command(`/acp reset-options ${keys[0]}`);
    assert.deepEqual(await tryCommand(keys[0]), usual);
    await gateway.restartInPlace();
    await gateway.command(`/acp reset-options ${keys[1]}`);
    for (const key of keys) assert.deepEqual(await tryCommand(key), usual);
    for (const key of keys) await stop(key);
  });

  for (const { vendor, model, transcripts, spoil, mend } of FAILURES) {
    test(`${vendor.name} remembers after a failed resume, and a lost conversation is announced`, async () => {
      const key = await gateway.spawn(vendor.name);
      model.willAnswer({ text: "I have noted the preserve." }, { text: "A jam." });
      await gateway.say(key, "The word is marmalade.");
      await stop(key);
      spoil();
      const failed = await gateway.client.send(key, "Are you there?");
      assert.match(failed.text, /conversation is kept/);
      mend();
      assert.match(await gateway.say(key, "What was it?"), /^A jam\.$/m);
      assert.match(model.lastConversation(), /marmalade.*preserve.*What was it/);

      await stop(key);
      rmSync(transcripts, { recursive: true });
      model.willAnswer({ text: "Hello." });
      assert.match(await gateway.say(key, "And now?"), /this is a new one.*Hello\.$/s);
      assert.doesNotMatch(model.lastConversation(), /marmalade/);
      assert.ok(
        readdirSync(join(gateway.stateDir, "acpx/archive")).some((name) => name.endsWith(".json")),
      );
    });
  }

  test("core lists Claude as the main agent's child under both tree and all", async () => {
    const stranger = await gateway.spawn();
    model.willAnswer({ text: "Done." });
    const child = await gateway.spawnChild("A task.");
    const listed = () => gateway.useTool("sessions_list", {});

    const underTree = await listed();
    assert.ok(underTree.includes(child) && !underTree.includes(stranger), underTree);

    gateway.set("tools.sessions.visibility", "all");
    await until("all applies", async () => (await listed()).includes(stranger), PATIENCE_MS);
    assert.ok((await listed()).includes(child));
  });
});
