// Run by run.ts, in the sandbox.
import assert from "node:assert/strict";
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
import { CLAUDE, settle } from "./vendors.ts";

const home = join(tmpdir(), "gateway");
const model = await startModel(CLAUDE);
const agentEnv = settle(CLAUDE, home, model.url);
const gateway = createGateway({ home, port: 18801, agent: "claude", agentEnv });

describe("Claude on a real Gateway", () => {
  before(async () => {
    const [command, ...args] = CLAUDE.command;
    await gateway.install();
    gateway.set(CONFIG, { agents: { claude: { command, args } }, permissionMode: "approve-all" });
    gateway.set("tools.sessions.visibility", "tree");
    await gateway.start();
  });
  after(() => Promise.all([gateway.stop("SIGKILL"), model.close()]));
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-4000)));

  test("a restart clears what its tool left, and its conversation goes on", async (t) => {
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

  test("core lists it as the main agent's child under both tree and all", async () => {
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
