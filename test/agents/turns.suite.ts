// Run by run.ts, in the sandbox: a real agent's turn ends, and says why.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { readHistory } from "acpx-lifecycle";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { session, statesOf } from "../support/sessions.ts";
import { shellLine } from "../support/shell.ts";
import { until } from "../support/wait.ts";
import { processesNaming } from "../support/witness.ts";
import { KEY, openAgent, SLOW_MS } from "./agent.ts";
import { startModel } from "./model.ts";
import { CLAUDE, CODEX, settle, VENDORS } from "./vendors.ts";

const crashesOf = async ({ stateDir }) =>
  (await readHistory({ stateDir, failed: true })).leases.map(({ ending }) => ending.reason);

describe("a real agent's turn", { concurrency: 2 }, () => {
  for (const vendor of [CLAUDE, CODEX]) {
    test(`${vendor.name} outlives its model's refusals, and is replaced once its engine has died`, async (t) => {
      const agent = await openAgent(t, vendor);
      const { scene, model, host, say } = agent;
      await say("The word is marmalade.", { text: "Noted." });
      for (const [status, type] of [
        [429, "rate_limit_error"],
        [400, "invalid_request_error"],
      ]) {
        model.refuseWith({ status, error: { type, message: "Not now" } });
        for (const text of ["More.", "Please."])
          assert.match(await say(text).catch(String), /Not now|429/);
      }
      model.refuseWith();
      assert.deepEqual(statesOf(await host.call("listLeases")), ["open"]);

      const { turn } = await agent.startLongTool("Run the build.");
      await agent.killEngine();
      await assert.rejects(turn, /(engine died|process exited).*being replaced/s);
      assert.equal((await host.call("findSession", KEY)).interrupted.cause, "exited");
      assert.match(await say("What was it?", { text: "A jam." }), /A jam\.$/);
      assert.match(
        model.lastConversation(),
        /marmalade.*the agent crashed.*partly run.*What was it/,
      );

      await agent.killEngine();
      const asked = model.requests.length;
      assert.match(await say("And now?", { text: "Still a jam." }), /Still a jam\.$/);
      assert.equal(model.requests.length, asked + 1);
      assert.deepEqual(await crashesOf(scene), Array(2).fill("its engine died"));
    });
  }

  for (const vendor of VENDORS) {
    test(`${vendor.name} outlives its MCP server, stalls only when silent, and names a refused login`, async (t) => {
      const marker = join(createScene(t).treeFolder, "server");
      const mcpServers = [
        {
          name: "a",
          command: process.execPath,
          args: [fixture("mcp-server.mjs"), marker],
          env: [],
        },
      ];
      const { model, host, say } = await openAgent(t, vendor, { mcpServers });
      const reply = say("Think hard.", { text: "Done.", afterMs: 9000 });
      await until("it has asked its model", () => model.requests.length > 0, SLOW_MS);
      const servers = await until("its server runs", async () => {
        const found = (await processesNaming(marker)).filter(
          ({ cmd }) => !cmd.includes("--mcp-config"),
        );
        return found.length > 0 && found;
      });
      for (const { pid } of servers) process.kill(pid, "SIGKILL");
      assert.match(await reply, /Done\.$/);

      await host.call("configure", { stallTimeoutMs: 3000 });
      const slowTool = { shell: shellLine(["perl", "-e", "sleep 5"]) };
      assert.match(await say("Build it.", slowTool, { text: "Built." }), /Built\.$/);
      await assert.rejects(
        say("Hello?", { text: "Never.", afterMs: 600_000 }),
        /silent for 3000 ms/,
      );
      await host.call("configure", { stallTimeoutMs: SLOW_MS });

      model.refuseWith({
        status: 401,
        error: { type: "authentication_error", message: "The key has expired" },
      });
      await assert.rejects(say("More."), /login was refused.*close the session/s);
      const leases = await host.call("listLeases");
      assert.deepEqual(statesOf(leases.filter(({ role }) => !role)), ["open"]);
    });
  }

  test("Claude's permission request, which nobody can answer, names the setting", async (t) => {
    const options = { permissionMode: "approve-reads", nonInteractivePermissions: "fail" };
    const { say } = await openAgent(t, CLAUDE, options);
    const turn = say("Build it.", { shell: shellLine(["perl", "-e", "1"]) }, { text: "Refused." });
    await assert.rejects(turn, /Set permissionMode to "approve-all"/);
  });

  test("six Codex sessions open at once in a new home", async (t) => {
    const scene = createScene(t);
    const model = await startModel(CODEX);
    scene.defer(model.close);
    const env = settle(CODEX, join(scene.folder, "home"), model.url);
    const host = await scene.host(
      { agents: { mock: CODEX.command }, startupTimeoutMs: SLOW_MS },
      { env },
    );
    await Promise.all([..."abcdef"].map((key) => host.call("ensureSession", session(key))));
    assert.deepEqual(statesOf(await host.call("listLeases")), Array(6).fill("open"));
  });
});
