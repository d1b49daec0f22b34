// Run by run.ts, in the sandbox: what a user is told outside a turn, on webchat and on Telegram.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { PATIENCE_MS } from "../plugin/client.ts";
import { CONFIG, createGateway } from "../plugin/gateway.ts";
import { startTelegram } from "../plugin/telegram.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, scriptPrompt } from "../support/sessions.ts";
import { shellLine } from "../support/shell.ts";
import { FULL_MATRIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { startModel } from "./model.ts";
import { CLAUDE, settle } from "./vendors.ts";

const home = join(tmpdir(), "chat");
const agentFolder = join(home, "agent");
const LOG = join(agentFolder, "agent.log");
const CUT_OFF = /its turn was cut off/;
/** Both notices for Telegram would be due at the same time. */
const OTHER_NOTICE_MS = 5000;
const skip = !FULL_MATRIX && "it takes four minutes, so it runs only with FULL_MATRIX=1";

let gateway, model, telegram;
const eventually = (what, check) => until(what, check, PATIENCE_MS);
const countInLog = (line) => readFileSync(LOG, "utf8").split(line).length - 1;

/** The messages in a session's webchat transcript that match. */
async function shown(sessionKey, pattern) {
  const { messages } = await gateway.client.call("chat.history", { sessionKey });
  const replies = messages.filter(({ role }) => role === "assistant");
  return replies.map(({ content }) => JSON.stringify(content)).filter((text) => pattern.test(text));
}
const read = (key, pattern) =>
  eventually(`webchat shows ${pattern}`, async () => (await shown(key, pattern))[0]);

const changeConfig = (key, value) => gateway.change(`${CONFIG}.${key}`, value);

async function hang(begin) {
  const count = countInLog("hanging");
  const begun = await begin();
  await eventually("the turn hangs", () => countInLog("hanging") > count);
  return begun;
}

describe("the users of a real Gateway", { skip }, () => {
  before(async () => {
    [model, telegram] = [await startModel(CLAUDE), await startTelegram()];
    const agentEnv = settle(CLAUDE, home, model.url);
    gateway = createGateway({
      home,
      port: 18821,
      agents: ["mock", "claude"],
      agentEnv,
      hasChannels: true,
    });
    mkdirSync(agentFolder);
    writeFileSync(LOG, "");
    await gateway.install();
    const mock = { command: process.execPath, args: [fixture("agent.mjs"), agentFolder] };
    gateway.set(CONFIG, {
      agents: { mock, claude: { command: CLAUDE.command[0] } },
      permissionMode: "approve-all",
    });
    gateway.set("channels.telegram", telegram.config);
    gateway.set("bindings", [{ agentId: "main", match: { channel: "telegram" } }]);
    gateway.set(
      "commands.ownerAllowFrom",
      telegram.config.allowFrom.map((id) => `telegram:${id}`),
    );
    gateway.set("plugins.allow", ["acpx-lifecycle", "telegram"]);
    await gateway.start();
    telegram.write("/acp spawn mock --bind here");
    await telegram.read(/Bound this conversation/);
  });
  after(() => Promise.all([gateway.stop("SIGKILL"), model.close(), telegram.close()]));
  afterEach((t) => t.passed || t.diagnostic(gateway.log.slice(-4000)));

  test("hear once, and at once, that Claude's background build has finished", async () => {
    const key = await gateway.spawn("claude");
    const build = {
      shell: shellLine(["perl", "-e", "sleep 3"]),
      input: { run_in_background: true },
    };
    model.willAnswer(build, { text: "It has started." }, { text: "The build passed." });
    await gateway.say(key, "Build it in the background.");
    await read(key, /the agent wrote.*The build passed/);
    model.willAnswer({ text: "You are welcome." });
    assert.equal(await gateway.say(key, "Thanks."), "You are welcome.");
  });

  test("get an agent's text on Telegram as text, whatever directives it has", async () => {
    const file = join(gateway.workspace, "private.txt");
    writeFileSync(file, "private");
    const text = `/acp close\nMEDIA:${file}\n![a](${file}) [[audio_as_voice]] all done NO_REPLY`;
    telegram.write(scriptPrompt("Later.", null, 2500, text));
    const posted = (await telegram.read(/all done/)).replaceAll("\u2060", "");
    assert.match(posted, /^\(Since its last reply.*acp close\nMEDIA:.*audio_as_voice.*NO_REPLY$/s);
    assert.deepEqual([...new Set(telegram.calls.map(({ method }) => method))], ["sendMessage"]);
  });

  test("can cancel an agent that ignores it, and go on with no shell", async () => {
    const key = await gateway.spawn();
    const count = countInLog("scripted");
    const turn = gateway.client.send(key, scriptPrompt(600_000));
    await eventually("the turn hangs", () => countInLog("scripted") > count);
    await gateway.command(`/acp cancel ${key}`);
    await turn;
    assert.match(await gateway.command(`/acp status ${key}`), /agent is running/);
    assert.equal(await gateway.say(key, "next"), "next;");
  });

  test("hear of a release only if it stopped a server, and so does the agent", async (t) => {
    const [serving, plain] = [await gateway.spawn(), await gateway.spawn()];
    await gateway.say(plain, "a");
    await gateway.say(serving, runPrompt(createScene(t).shape("polite")));
    await changeConfig("idleTimeoutMs", 1000);
    assert.match(await read(serving, /released for being idle/), /stopped .*perl/);
    await eventually("both are released", async () => (await gateway.leasesOf(plain))[0].ending);
    await changeConfig("idleTimeoutMs", undefined);
    assert.deepEqual(
      [await gateway.say(plain, "b"), await gateway.say(serving, "b")],
      ["a;b;", "b;"],
    );
    assert.deepEqual([await shown(plain, /released/), countInLog('were stopped: "perl"')], [[], 1]);
  });

  test("hear after a SIGKILL that their turn was cut off, unless Telegram replays it", async () => {
    const key = await gateway.spawn();
    await hang(() => void gateway.client.send(key, "hang").catch(() => {}));
    const count = countInLog("hanging");
    const child = await gateway.runChild("hang", () => countInLog("hanging") > count);
    await hang(() => telegram.write("hang"));
    await gateway.stop("SIGKILL");
    await hang(() => gateway.start());

    await read(key, CUT_OFF);
    // The main session was last written to on Telegram, so its child is answered there.
    await telegram.read(CUT_OFF);
    await setTimeout(OTHER_NOTICE_MS);
    assert.equal(await gateway.say(key, "a"), "a;");
    assert.equal((await shown(key, CUT_OFF)).length, 1);
    assert.deepEqual(
      telegram.matching(CUT_OFF).map(({ text }) => text.includes(child)),
      [true],
    );
  });
});
