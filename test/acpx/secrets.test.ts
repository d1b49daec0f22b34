import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { openSession as open } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";

const INHERITED = {
  DATABASE_URL: "postgres://app:s3cr3t-w0rd@db.example/app",
  PIN: "482913",
  DB_PASS: "hunter",
  SIGNING: "/Zk3q9Xv1LmN0pQ7rS5tUw==",
  CERTIFICATE: "first-line-of-it\nsecond-line-of-it",
};
Object.assign(process.env, INHERITED);

const everythingIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.parentPath.includes("wrapper"))
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8"))
    .join();

describe("secrets", { concurrency: 3 }, () => {
  test("a variable given as undefined is absent, and terminals get what the agent gets", async (t) => {
    const agentProcessEnv = {
      DATABASE_URL: undefined,
      ADDED: "yes",
      DB_PASS: "",
      SIGNING: "other",
    };
    const { tell } = await open(t, [], {
      agentProcessEnv,
      terminal: true,
      permissionMode: "approve-all",
    });
    const { env } = JSON.parse(await tell("info"));
    assert.deepEqual([env.DATABASE_URL, env.ADDED, env.PIN], [undefined, "yes", INHERITED.PIN]);

    const args = [
      "-p",
      "'DATABASE_URL PIN DB_PASS SIGNING'.split(' ').map((n) => process.env[n]).join()",
    ];
    const requests = [
      ["terminal/create", { command: process.execPath, args }],
      ["terminal/wait_for_exit"],
      ["terminal/output"],
    ];
    const answers = JSON.parse(await tell(`ask ${JSON.stringify(requests)}`));
    assert.equal(answers[2].result.output.trim(), `,${INHERITED.PIN},,other`);
  });

  test("no value that an agent prints as it dies is in the error", async (t) => {
    const mcpServers = [
      {
        name: "a",
        command: "a",
        args: ["--to", "argument-1"],
        env: [{ name: "X", value: "of-server" }],
      },
      {
        name: "b",
        type: "http",
        url: "http://localhost/",
        headers: [{ name: "Y", value: "Bearer of-header" }],
      },
    ];
    const { tell } = await open(t, [], { mcpServers: () => mcpServers });
    const parts = ["s3cr3t-w0rd", "second-line-of-it", "argument-1", "of-server", "of-header"];
    const printed = [...Object.values(INHERITED), JSON.stringify(INHERITED), ...parts].join(" ");
    const error = await tell(`exit 3 ${printed} could not connect`).catch(String);
    assert.match(error, /exited with code 3.*could not connect/s);
    const shown = [...Object.values(INHERITED), ...parts, "db.example"].filter((part) =>
      error.includes(part),
    );
    assert.deepEqual(shown, []);
  });

  for (const flags of [[], ["--can-close"]]) {
    for (const hasTurn of [false, true]) {
      test(`a discard after a reopening leaves no variable (${flags}, turn: ${hasTurn})`, async (t) => {
        const scene = createScene(t);
        const controller = await scene.controller({ agents: { mock: scene.agent(...flags) } });
        const ensure = (TICKET) =>
          controller.ensureSession(session(undefined, { sessionOptions: { env: { TICKET } } }));
        await controller.closeSession({ handle: await ensure("ticket-1") });
        const handle = await ensure("ticket-2");
        if (hasTurn) await say(controller.runtime, handle, "a");
        assert.match(everythingIn(scene.stateDir), /ticket-2/);
        await controller.closeSession({ handle, discardPersistentState: true });
        await controller.shutdown();
        assert.doesNotMatch(everythingIn(scene.stateDir), /ticket-/);
      });
    }
  }

  test("no object of the host's is changed, whichever hook throws it", async (t) => {
    const config = { token: INHERITED.PIN, nested: [{ url: INHERITED.DATABASE_URL }] };
    const before = structuredClone(config);
    const thrown = Object.assign(new Error(`bad ${config.token}`, { cause: config }), { config });
    let failing;
    const hook = (name, result) => () => {
      if (name === failing) throw thrown;
      return result;
    };
    const { controller, handle } = await open(t, [], {
      mcpServers: hook("mcpServers", []),
      sessionPermissions: hook("sessionPermissions"),
      processLifecycle: { onBeforeSpawn: hook("onBeforeSpawn"), onSpawned: hook("onSpawned") },
    });
    const control = { handle, mode: "plan", assertActive: hook("assertActive") };
    for (failing of [
      "assertActive",
      "mcpServers",
      "sessionPermissions",
      "onBeforeSpawn",
      "onSpawned",
    ]) {
      await assert.rejects(controller.runtime.setMode(control), (error) => error === thrown);
      await controller.closeSession({ handle });
    }
    assert.deepEqual([config, thrown.message], [before, `bad ${INHERITED.PIN}`]);
  });

  test("variables that are given again reach the next process, and none outlasts a discard", async (t) => {
    const scene = createScene(t);
    const controller = await scene.controller();
    const ensure = (env) =>
      controller.ensureSession(session(undefined, { sessionOptions: { env } }));
    const seenBy = async (handle) =>
      JSON.parse(await say(controller.runtime, handle, "info")).env.TICKET;
    const onDisk = () => [...new Set(everythingIn(scene.stateDir).match(/ticket-\d/g))];

    const handle = await ensure({ TICKET: "ticket-1" });
    await ensure({ TICKET: "ticket-2" });
    // The agent that still runs has its record saved again.
    assert.equal(await say(controller.runtime, handle, "one"), "one;");
    assert.deepEqual(onDisk(), ["ticket-2"]);
    await controller.closeSession({ handle });
    await ensure({ TICKET: "ticket-3" });
    await controller.closeSession({ handle: await ensure(undefined) });
    assert.equal(await seenBy(handle), "ticket-3");

    // That reply put the value in the conversation, so another takes its place.
    const replaced = await ensure({ TICKET: "ticket-4" });
    await controller.closeSession({ handle: replaced, discardPersistentState: true });
    assert.ok(!onDisk().includes("ticket-4"));
    await say(controller.runtime, await ensure({ TICKET: "ticket-5" }), "two");
    const elsewhere = await controller.ensureSession(session(undefined, { cwd: scene.treeFolder }));
    assert.equal(await seenBy(elsewhere), undefined);
    assert.deepEqual(onDisk(), ["ticket-3"]);
  });
});
