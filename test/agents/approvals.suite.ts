// Run by run.ts, in the sandbox: real agents on a Gateway that has no config of ours.
import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { PATIENCE_MS } from "../plugin/client.ts";
import { createGateway } from "../plugin/gateway.ts";
import { GUEST, OWNER, startTelegram } from "../plugin/telegram.ts";
import { modulesOf } from "../programs/npm.ts";
import { SLOW } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { startModel } from "./model.ts";
import { CLAUDE, CODEX, GEMINI, settle, VENDORS } from "./vendors.ts";

const home = join(tmpdir(), "approvals");
const [claude, codex, gemini] = await Promise.all(VENDORS.map(startModel));
const telegram = await startTelegram();
const gateway = createGateway({
  home,
  port: 18831,
  agents: ["claude", "codex", "gemini"],
  hasChannels: true,
  agentEnv: {
    ...settle(CLAUDE, home, claude.url),
    ...settle(CODEX, home, codex.url),
    ...settle(GEMINI, home, gemini.url),
    INITIAL_AGENT_MODE: "read-only",
    DEPLOY_TOKEN: "an-ordinary-looking-secret",
    PATH: `${join(modulesOf("agents"), ".bin")}:${process.env.PATH}`,
  },
});

const file = join(gateway.workspace, "note.txt");
const touch = { shell: `touch ${file}` };
const write = (name) => ({ call: { name, input: { file_path: file, content: "written" } } });
const DONE = { text: "Done." };
const eventually = (what, check) => until(what, check, PATIENCE_MS);
const requests = () => gateway.client.events("plugin.approval.requested");
const pending = () => gateway.client.call("plugin.approval.list");
const answer = (id, decision, client = gateway.client) =>
  client.call("plugin.approval.resolve", { id, decision });

/** Resolves to the request that this causes, and what the action itself resolves to. */
async function causeRequest(action) {
  const count = requests().length;
  const outcome = action();
  const ended = outcome.then((result) => result.state && assert.fail(result.text));
  const asked = eventually("an approval is asked for", () => requests()[count]);
  const { id, request } = await Promise.race([asked, ended.then(() => asked)]);
  return { id, ...request, outcome };
}
const ask = (key) => causeRequest(() => gateway.client.send(key, "Do it."));

describe("approvals on a real Gateway", () => {
  before(async () => {
    // ACPX takes an adapter that is installed above it, where it would otherwise call npx.
    symlinkSync(modulesOf("agents"), join(home, "node_modules"));
    await gateway.install();
    gateway.set("bindings", [{ agentId: "main", match: { channel: "telegram" } }]);
    gateway.set("plugins.allow", ["acpx-lifecycle", "telegram"]);
    await gateway.start();
  });
  after(() =>
    Promise.all([
      gateway.stop("SIGKILL"),
      ...[claude, codex, gemini, telegram].map((each) => each.close()),
    ]),
  );
  beforeEach(() => rmSync(file, { force: true }));
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-4000)));

  const escalated = {
    name: "exec_command",
    input: {
      cmd: touch.shell,
      sandbox_permissions: "require_escalated",
      justification: "To write.",
    },
  };
  for (const { agent, model, step, shown } of [
    { agent: "claude", model: claude, step: write("Write"), shown: `File: ${file}` },
    { agent: "gemini", model: gemini, step: write("write_file"), shown: `File: ${file}` },
    { agent: "gemini", model: gemini, step: touch, shown: touch.shell },
    { agent: "codex", model: codex, step: { call: escalated }, shown: touch.shell },
  ]) {
    test(`${agent} goes on after a refusal, and one approval lets it through: ${shown.split(" ")[0]}`, async () => {
      const key = await gateway.spawn(agent);
      for (const decision of ["deny", "allow-once"]) {
        model.willAnswer(step, DONE);
        const count = requests().length;
        const { id, title, description, outcome } = await ask(key);
        assert.match(title, new RegExp(`^${agent} wants to`));
        assert.ok(description.includes(key) && description.includes(shown), description);
        await answer(id, decision);
        const { state, text } = await outcome;
        // Codex first warns that it does not know the scripted model.
        assert.deepEqual([state, text.replace(/^Warning: Model.*\n+/gm, "")], ["final", "Done."]);
        assert.deepEqual([existsSync(file), requests().length], [decision !== "deny", count + 1]);
      }
      await gateway.command(`/acp close ${key}`);
    });
  }

  test("always covers the same command in that session alone, and leaves no rule on disk", async () => {
    const key = await gateway.spawn();
    claude.willAnswer(touch, DONE, touch, DONE);
    const { id, outcome } = await ask(key);
    assert.match(await gateway.command(`/approve ${id} allow-always`), /allow-always/);
    await outcome;
    rmSync(file);
    assert.equal(await gateway.say(key, "Again."), "Done.");
    assert.ok(existsSync(file));
    assert.equal(existsSync(join(gateway.workspace, ".claude/settings.local.json")), false);

    for (const [step, session] of [
      [{ shell: `${touch.shell}.other` }, key],
      [touch, await gateway.spawn()],
    ]) {
      claude.willAnswer(step, DONE);
      const next = await ask(session);
      await answer(next.id, "deny");
      await next.outcome;
    }
  });

  test("the prompt has no secret, says that it is cut, and takes no answer from a mere user", async (t) => {
    const user = await gateway.connect(["operator.read", "operator.write"]);
    t.after(() => user.close());
    const secrets = "an-ordinary-looking-secret sk-abcdefghijklmnopqrstuvwxyz012345";
    claude.willAnswer(
      { shell: `${touch.shell}; echo ${secrets} ${"\u202E\t-".repeat(400)}` },
      DONE,
    );
    const { id, description, detail, outcome } = await ask(await gateway.spawn());
    assert.doesNotMatch(description + detail, /ordinary-looking|hijklmnop/);
    assert.match(description, /touch .*Too long to show whole: \d+ more characters/s);
    await assert.rejects(answer(id, "allow-once", user), /scope/);
    await answer(id, "deny");
    await outcome;
    assert.equal(existsSync(file), false);
  });

  for (const [what, end] of Object.entries({
    "a cancel": (key) => gateway.command(`/acp cancel ${key}`),
    "a close": (key) => gateway.command(`/acp close ${key}`),
    "a deletion": (key) => gateway.client.call("sessions.delete", { key }),
    "the agent's death": async (key) =>
      process.kill((await gateway.leasesOf(key))[0].adapterPid, "SIGKILL"),
  })) {
    test(`${what} withdraws the prompt`, async () => {
      const key = await gateway.spawn();
      claude.willAnswer(touch);
      const { outcome } = await ask(key);
      assert.equal((await pending()).length, 1);
      await end(key);
      await outcome;
      await eventually("it is withdrawn", async () => (await pending()).length === 0);
      assert.equal(existsSync(file), false);
    });
  }

  test("a turn that is cancelled after a refusal is not told to go on", async () => {
    const key = await gateway.spawn();
    claude.willAnswer(touch, { shell: `${touch.shell}.other` });
    const first = await ask(key);
    await causeRequest(() => answer(first.id, "deny"));
    await gateway.command(`/acp cancel ${key}`);
    await first.outcome;
    claude.willAnswer(DONE);
    assert.equal(await gateway.say(key, "Next."), "Done.");
    assert.doesNotMatch(claude.lastConversation(), /Go on without it/);
  });

  test("a sessions_spawn child is asked for too", async () => {
    claude.willAnswer(write("Write"), DONE);
    const { id, description, outcome } = await causeRequest(() => gateway.spawnChild("Do it."));
    const child = await outcome;
    assert.ok(description.includes(child), description);
    await answer(id, "allow-once");
    await eventually("it is over", async () => (await gateway.leasesOf(child))[0].ending);
    assert.equal(readFileSync(file, "utf8"), "written");
  });

  test("an expiry denies that request, and the turn goes on", SLOW, async () => {
    claude.willAnswer(touch, DONE);
    const { outcome } = await ask(await gateway.spawn());
    assert.deepEqual([await outcome, existsSync(file)], [{ state: "final", text: "Done." }, false]);
  });

  test("with nobody to ask, the turn fails and says what to do", async (t) => {
    const key = await gateway.spawn();
    const user = await gateway.connect(["operator.read", "operator.write"]);
    gateway.client.close();
    t.after(async () => (user.close(), (gateway.client = await gateway.connect())));
    claude.willAnswer(touch);
    const { state, text } = await user.send(key, "Do it.");
    assert.deepEqual([state, existsSync(file)], ["error", false]);
    assert.match(text, /nobody could give.*Control UI/s);
  });

  describe("on Telegram, with no other client", SLOW, () => {
    const configure = (changes) =>
      gateway.change("channels.telegram", { ...telegram.config, ...changes });
    before(async () => {
      gateway.client.close();
      gateway.set("commands.ownerAllowFrom", [`telegram:${OWNER.id}`]);
      await configure({ allowFrom: [OWNER, GUEST].map(({ id }) => String(id)) });
      telegram.write("/acp spawn claude --bind here");
      await telegram.read(/Bound this conversation/);
    });

    test("the owner gets buttons, and another sender's answer does not count", async () => {
      const prompts = () =>
        telegram.matching(/claude wants to edit a file/).filter(({ buttons }) => buttons?.length);
      for (const [round, label] of [/deny/i, /once/i].entries()) {
        claude.willAnswer(write("Write"), { text: `Round ${round} is over.` });
        telegram.write("Do it.");
        const { text, buttons } = await eventually("the owner is asked", () => prompts()[round]);
        assert.ok(text.includes("note.txt"), text);

        // OpenClaw drops the guest's answer without a word, so a second message shows that it is through.
        telegram.write(`/approve ${/plugin:[\w-]+/.exec(text)[0]} allow-once`, GUEST);
        telegram.write("Hello.", GUEST);
        await eventually(
          "the guest is answered",
          () => telegram.calls.filter(({ to }) => to === GUEST.id)[round],
        );
        telegram.press(buttons.find((button) => label.test(button.text)));
        await telegram.read(new RegExp(`Round ${round} is over`));
        assert.equal(existsSync(file), round === 1);
      }
    });

    test("with no buttons, the line to answer with is posted to the chat", async () => {
      await configure({ execApprovals: { enabled: false } });
      writeFileSync(file, "");
      claude.willAnswer({ shell: `rm ${file}` }, { text: "It is removed." });
      telegram.write("Remove it.");
      const prompt = (await telegram.read(/wants to run a command/)).replace(/<.*?>/g, "");
      assert.match(prompt, /Command: rm .*Answer within two minutes/s);
      telegram.write(/\/approve \S+ allow-once/.exec(prompt)[0]);
      await telegram.read(/It is removed/);
      assert.equal(existsSync(file), false);
    });
  });
});
