import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readConfig } from "../../plugin/config.ts";
import { openGateway } from "./gateway.ts";
import { AGENT, eventually, openScene } from "./scene.ts";

const ARGUMENTS = ["C:\\agents\\a.js", "\\\\server\\a share"];
const LINE = `"${AGENT.join('" "')}" ${ARGUMENTS[0]} "${ARGUMENTS[1]}"`;

test("the plugin's agent line keeps its backslashes", () => {
  const config = { agents: { mine: { command: LINE, args: ["\\"] } } };
  const { options } = readConfig(config, { stateDir: "state", config: {} });
  assert.deepEqual(options.agents.mine, [...AGENT, ...ARGUMENTS, "\\"]);
});

async function assertResumesAfter(t, changeRecord) {
  const scene = await openScene(t, "alone");
  const first = await openGateway(scene, { agents: { fixture: LINE } });
  await first.ask(await first.open(), "hello");
  assert.deepEqual((await scene.meet("adapter")).args, ARGUMENTS);
  await first.controller.shutdown();
  const path = join(first.stateDir, "sessions", "main.json");
  writeFileSync(path, JSON.stringify(changeRecord(JSON.parse(readFileSync(path, "utf8")))));

  const second = await openGateway(scene, { agents: { fixture: LINE } });
  assert.equal((await second.ask(await second.open(), "again")).reply, "echo: again");
  const adapter = await scene.meet("adapter");
  assert.deepEqual(adapter.args, ARGUMENTS);
  await eventually("the conversation is loaded", () => adapter.resumed);
  assert.match(readFileSync(path, "utf8"), /hello/);
}

test("the library's agent line starts with its backslashes, and resumes", (t) =>
  assertResumesAfter(t, (record) => record));

test("a record that holds only a line resumes", (t) =>
  assertResumesAfter(t, (record) => {
    assert.ok(record.agent_argv);
    return { ...record, agent_argv: undefined };
  }));
