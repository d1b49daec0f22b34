import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Client as Client2, SdkErrorCode } from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SupervisedStdioTransport } from "acpx-lifecycle/mcp";
import { claimName } from "../../mcp/names.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const INFO = { name: "host", version: "1.0.0" };
const OPENING = ["initialize", "notifications/initialized"];

async function connect(t, parameters, client = new Client(INFO), server = "mcp-stateful.mjs") {
  const scene = createScene(t);
  const supervisor = await scene.supervisor();
  const log = join(scene.treeFolder, "log");
  const args = [fixture(server), log];
  const transport = new SupervisedStdioTransport({
    supervisor,
    command: process.execPath,
    args,
    stderr: "ignore",
    ...parameters,
  });
  const seen = [];
  client.onerror = (error) => seen.push(error);
  client.onclose = () => seen.push("closed");
  await client.connect(transport);
  scene.defer(() => client.close());
  return {
    ...{ scene, supervisor, client, transport, seen, log },
    call: async (name) => JSON.parse((await client.callTool({ name })).content[0].text),
    methods: () => readFileSync(log, "utf8").trim().split("\n"),
    rests: () =>
      until("the server has been stopped", async () =>
        (await supervisor.listLeases()).every(({ ending }) => ending),
      ),
  };
}

describe("idleTimeoutMs", { ...UNIX, concurrency: 2 }, () => {
  test("stops a server, and the next calls start one that is set up as the last was", async (t) => {
    const { scene, client, transport, call, methods, rests, seen, log } = await connect(t, {
      idleTimeoutMs: 1000,
    });
    await client.setLoggingLevel("debug");
    const [first] = await call("who");
    await rests();
    assert.deepEqual([await scene.survivors(), transport.pid], [[], null]);

    writeFileSync(log, "");
    await transport.send({ jsonrpc: "2.0", method: "notifications/roots/list_changed" });
    const [[second, name], [third]] = await Promise.all([call("who"), call("who")]);
    assert.deepEqual([second !== first, third, name, seen], [true, second, "host", []]);
    assert.deepEqual(methods(), [
      ...OPENING,
      "logging/setLevel",
      "tools/call who",
      "tools/call who",
    ]);
  });

  test("leaves a server that has a call in flight, and loses no call that meets a stop", async (t) => {
    const { supervisor, call, methods, log, seen } = await connect(t, { idleTimeoutMs: 1 });
    const waiting = call("wait");
    await until("it has the call", () => methods().includes("tools/call wait"));
    await (
      await supervisor.spawn("sleep", ["0.2"])
    ).ended;
    const [pid] = await call("who");
    writeFileSync(`${log}.go`, "");
    assert.equal(await waiting, pid);
    for (const pauseMs of [0, 1, 3, 10]) {
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
      await call("who");
    }
    assert.deepEqual([methods().filter((line) => line === "tools/call who").length, seen], [5, []]);
  });

  test("works in the protocol that has no initialize", async (t) => {
    const client = new Client2(INFO, { versionNegotiation: { mode: "auto" } });
    const { call, rests, seen } = await connect(
      t,
      { idleTimeoutMs: 100 },
      client,
      "mcp-modern.mjs",
    );
    const [first] = await call("who");
    await rests();
    assert.notEqual((await call("who"))[0], first);
    assert.deepEqual([client.getProtocolEra(), seen], ["modern", []]);
  });

  test("a close during a new start leaves nothing, and a crash still closes", async (t) => {
    const closing = await connect(t, { idleTimeoutMs: 100 });
    await closing.rests();
    await Promise.all([assert.rejects(closing.call("who")), closing.client.close()]);
    assert.deepEqual([await closing.scene.survivors(), closing.seen], [[], ["closed"]]);

    const crashing = await connect(t, { idleTimeoutMs: 600_000 });
    await assert.rejects(crashing.call("crash"), /exited with code 3/);
    await until("it has closed", () => crashing.seen.includes("closed"));
  });
});

describe("restart", { ...UNIX, concurrency: 2 }, () => {
  for (const [version, create, code] of [
    [1, () => new Client(INFO), -32000],
    [2, () => new Client2(INFO), SdkErrorCode.ConnectionClosed],
  ]) {
    test(`fails the calls in flight, sends none again, and answers the next, in version ${version}`, async (t) => {
      const { call, methods, seen } = await connect(t, { restart: true }, create());
      const lost = { code, message: /exited with code 3.*\nout of luck/ };
      await Promise.all([assert.rejects(call("wait"), lost), assert.rejects(call("crash"), lost)]);
      assert.equal((await call("who"))[1], "host");
      assert.deepEqual(methods(), [
        ...OPENING,
        "tools/call wait",
        "tools/call crash",
        ...OPENING,
        "tools/call who",
      ]);
      assert.deepEqual(seen, []);
    });
  }

  test("pauses for twice as long after each crash", async (t) => {
    const { call, supervisor } = await connect(t, { restart: true });
    const failedAt = [];
    for (let crash = 0; crash < 4; crash++)
      failedAt.push(await call("crash").catch(() => Date.now()));
    const [, ...starts] = (await supervisor.listLeases()).map(({ startedAt }) => startedAt);
    // A slow machine only makes a pause longer.
    const pauses = starts.map((start, index) => start - failedAt[index]);
    assert.ok(
      [200, 450, 950].every((least, index) => pauses[index] >= least),
      String(pauses),
    );
  });

  test("does not keep a connect waiting for a server that cannot start", async (t) => {
    await assert.rejects(
      connect(t, { restart: true, args: ["-e", "process.exit(4)"] }),
      /exited with code 4/,
    );
  });
});

test("each server has a name of its own, which shows no secret", () => {
  const supervisor = {};
  const nameOf = (line) => {
    const [command, ...args] = line.split(" ");
    return claimName({ supervisor, command, args, cwd: fixture("..") }).key;
  };
  assert.deepEqual(
    [
      "node fixtures/mcp-server.mjs hunter2",
      "node fixtures/mcp-server.mjs other",
      "node fixtures/tool-plugin/index.js",
      "npx -y @modelcontextprotocol/server-filesystem@1.2 /home",
      "npx @playwright/mcp@latest",
      "uvx mcp-server-git",
      "npx --token hunter2 pkg",
      "/usr/bin/github-mcp hunter2",
    ].map(nameOf),
    [
      "mcp-server",
      "mcp-server-2",
      "tool-plugin",
      "server-filesystem",
      "playwright",
      "mcp-server-git",
      "npx",
      "github-mcp",
    ].map((name) => `mcp:${name}`),
  );
});
